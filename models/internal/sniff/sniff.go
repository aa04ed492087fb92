// Package sniff recognizes what often stands in a model file's place, so that
// users get the cause instead of a parser's complaint.
package sniff

import (
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	v2 "github.com/ortserve/ortserve/v2"
)

// HeadSize is how many of a file's first bytes decide.
const HeadSize = 1024

var (
	lfsPointer = regexp.MustCompile(`^version https://(git-lfs\.github\.com|hawser\.github\.com)/spec/v1\r?\n`)
	htmlPage   = regexp.MustCompile(`(?is)^\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(!doctype\s+html|html|head|body)[\s>]`)

	weightExtensions = []string{".safetensors", ".onnx", ".ort", ".onnx_data", ".data", ".bin", ".pt", ".pth", ".gguf", ".model"}
	markupExtensions = []string{".html", ".htm", ".md"}
)

// Check refuses a Git LFS pointer, an HTML page or an empty weights file at
// path. The name is the file's own, for its extension and for the message.
func Check(path, name string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, HeadSize))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return CheckHead(head, name)
}

// CheckHead is Check on a file's first [HeadSize] bytes, or all of a shorter one.
func CheckHead(head []byte, name string) error {
	extension := strings.ToLower(path.Ext(name))
	// It replaces what it cannot read, and never fails.
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), head)
	switch {
	case lfsPointer.Match(text):
		return v2.Errorf(v2.Invalid, "%s is a Git LFS pointer, not the file itself: it was copied from Git without git-lfs. "+
			"Run `git lfs install && git lfs pull` in the clone that it came from, or download it with `hf download`", name)
	case htmlPage.Match(text) && !slices.Contains(markupExtensions, extension):
		return v2.Errorf(v2.Invalid, "%s is an HTML page, not the file itself: a web server or proxy answered with a login, error or preview page. "+
			"Check the address and credentials (a Hub link needs /resolve/, not /blob/), and download it again", name)
	case len(head) == 0 && slices.Contains(weightExtensions, extension):
		return v2.Errorf(v2.Invalid, "%s is empty: its download or copy was cut off. Check the free disk space and get the file again", name)
	}
	return nil
}
