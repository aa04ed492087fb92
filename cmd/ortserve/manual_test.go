package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// manualPages maps each Markdown file's path to its text.
func manualPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(moduleRoot), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || path == "dist"):
			return fs.SkipDir
		case strings.HasSuffix(path, ".md"):
			text, err := os.ReadFile(moduleRoot + path)
			pages[path] = string(text)
			return err
		}
		return nil
	}))
	require.Contains(t, pages, "README.md")
	return pages
}

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`\n]+`")
)

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	seen, punctuation := map[string]int{}, regexp.MustCompile(`[^\pL\pN_ -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += fmt.Sprint("-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestTheManualsLinksResolve(t *testing.T) {
	pages, links := manualPages(t), regexp.MustCompile(`\]\(([^):\s]+)\)`)
	for path, page := range pages {
		prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(page, ""), "")
		for _, link := range links.FindAllStringSubmatch(prose, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(moduleRoot + target); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, link[1])
			} else if anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor) {
				t.Errorf("%s links to %s, but there is no such heading", path, link[1])
			}
		}
		if strings.HasPrefix(path, "docs/") && !strings.Contains(pages["README.md"], "]("+path+")") {
			t.Errorf("the README's table of pages lacks %s", path)
		}
	}
}

var otherProgramsFlags = []string{"build-arg", "shape", "write"}

// A flag is taken for ours in a command line of ortserve's, and at the start of a code span.
func TestTheManualNamesOnlyRealFlags(t *testing.T) {
	var (
		commandLine = regexp.MustCompile("\\bortserve ((?:cache )?[a-z]+) ((?:\\\\\n|[^\n`|&#])*)")
		flagSpan    = regexp.MustCompile("`(--[^`\n]+)`")
		longFlag    = regexp.MustCompile(`(?:^|\s)--([a-z][\w-]*\w)(-?\*)?`)
	)
	known := append([]string{"help", "version"}, otherProgramsFlags...)
	flagsOf := map[string][]string{}
	for _, command := range commandsUnder(newRootCommand()) {
		names := []string{"help"}
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		flagsOf[nameOf(command)], known = names, append(known, names...)
	}
	checked := 0
	check := func(path, text string, names []string) {
		for _, flag := range longFlag.FindAllStringSubmatch(text, -1) {
			isPattern := flag[2] != ""
			if checked++; !isPattern && !slices.Contains(names, dashed(flag[1])) {
				t.Errorf("%s names --%s, which does not exist, in %q. If it is not ortserve's, add it to otherProgramsFlags", path, flag[1], text)
			}
		}
	}
	for path, page := range manualPages(t) {
		for _, line := range commandLine.FindAllStringSubmatch(page, -1) {
			if names, isCommand := flagsOf[line[1]]; isCommand {
				check(path, line[2], names)
			}
		}
		for _, span := range flagSpan.FindAllStringSubmatch(page, -1) {
			check(path, span[1], known)
		}
	}
	assert.Greater(t, checked, 100)
}
