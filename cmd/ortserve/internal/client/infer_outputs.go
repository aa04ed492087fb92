package client

import (
	"fmt"
	"io"
	"strings"

	"github.com/ortserve/ortserve/codecs/arrays"
	v2 "github.com/ortserve/ortserve/v2"
)

// printOutputs prints a pipeline's JSON if there is any, since that holds the
// whole answer, and otherwise a line for each output.
func printOutputs(out io.Writer, outputs []v2.Tensor) error {
	var lines []string
	for _, output := range outputs {
		elements, err := arrays.Elements(output)
		if err != nil {
			return err
		}
		if output.Parameters["content_type"] == "hg_jsonlist" {
			lines = lines[:0]
			for _, element := range elements {
				lines = append(lines, fmt.Sprint(element))
			}
			break
		}
		line := fmt.Sprintf("%s: %v", output.Name, elements)
		if classes, found := output.Parameters["classes"]; found {
			line += fmt.Sprint(" for ", classes)
		}
		lines = append(lines, line)
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return nil
}

func printNotes(notes io.Writer, reply *v2.InferResponse) {
	for _, key := range []string{"ignored_parameters", "warnings", "seed"} {
		if note, found := reply.Parameters[key]; found {
			fmt.Fprintf(notes, "%s: %v\n", key, note)
		}
	}
}

// textPrinter prints the first sequence as it arrives, and any others after it.
type textPrinter struct {
	out, notes io.Writer
	texts      []string
}

func (p *textPrinter) print(part *v2.InferResponse) error {
	if p.texts == nil {
		printNotes(p.notes, part)
	}
	index, _ := part.Parameters["index"].(int64)
	for int64(len(p.texts)) <= index {
		p.texts = append(p.texts, "")
	}
	for _, output := range part.Outputs {
		pieces, err := output.Strings()
		if err != nil {
			return err
		}
		if text := strings.Join(pieces, ""); index > 0 {
			p.texts[index] += text
		} else if _, err := io.WriteString(p.out, text); err != nil {
			return err
		}
	}
	return nil
}

func (p *textPrinter) finish() {
	if p.texts != nil {
		fmt.Fprintln(p.out, strings.Join(p.texts, "\n---\n"))
	}
}
