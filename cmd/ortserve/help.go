package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const sectionKey = "section"

// endSection gives a title to the flags that were registered since the last one.
func endSection(flags *pflag.FlagSet, title string) {
	flags.SortFlags = false
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations == nil {
			flag.Annotations = map[string][]string{sectionKey: {title}}
		}
	})
}

// sections groups flags by title. Those with none are under "Flags".
func sections(flags *pflag.FlagSet) (titles []string, byTitle map[string]*pflag.FlagSet) {
	byTitle = map[string]*pflag.FlagSet{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		title := "Flags"
		if given := flag.Annotations[sectionKey]; given != nil {
			title = given[0]
		}
		if byTitle[title] == nil {
			titles, byTitle[title] = append(titles, title), &pflag.FlagSet{}
		}
		byTitle[title].AddFlag(flag)
	})
	return titles, byTitle
}

func showSectionsInHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("flagSections", func(flags *pflag.FlagSet) string {
		titles, byTitle := sections(flags)
		var text []string
		for _, title := range titles {
			text = append(text, title+":\n"+byTitle[title].FlagUsages())
		}
		return strings.Join(text, "\n")
	})
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages", "{{flagSections .LocalFlags", 1))
}
