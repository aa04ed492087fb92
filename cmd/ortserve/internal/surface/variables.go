package surface

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

var variableRead = regexp.MustCompile(`\b\w*(?i:env|variable)\("([A-Z][A-Z0-9_]*)"`)

// Variables lists the environment variables that the binary's own source reads
// by a literal name, through a function named like Getenv or pathVariable.
func Variables(root string) ([]string, error) {
	packages, err := list(root, "./cmd/ortserve")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, listed := range packages {
		if !listed.Module.Main {
			continue
		}
		for _, file := range slices.Concat(listed.GoFiles, listed.CgoFiles) {
			source, err := os.ReadFile(filepath.Join(listed.Dir, file))
			if err != nil {
				return nil, err
			}
			for _, match := range variableRead.FindAllSubmatch(source, -1) {
				names = append(names, string(match[1]))
			}
		}
	}
	return names, nil
}
