// Package display prints what commands report, as tables or as JSON. Text from a
// model, a file or a server stays text: it cannot command the terminal or start a line.
package display

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
)

// Text spells out, as Go does, each character that a terminal would not simply show.
func Text(text string) string {
	return escape(text, unicode.IsPrint, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

func escape(text string, isSafe func(rune) bool, spell func(rune) string) string {
	var safe strings.Builder
	for _, r := range text {
		if isSafe(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(spell(r))
		}
	}
	return safe.String()
}

// Table aligns rows, of which the first is the heading. An empty cell is a dash.
func Table(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Text(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// JSON also escapes the controls that JSON itself lets through.
func JSON(out io.Writer, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, escape(string(data), func(r rune) bool { return r == '\n' || unicode.IsPrint(r) }, func(r rune) (spelled string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			spelled += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelled
	}))
	return err
}

// Bytes is a size that the flags take back. It is empty for none.
func Bytes(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	if bytes < humanize.KiByte {
		return fmt.Sprint(bytes, "B")
	}
	return strings.ReplaceAll(humanize.IBytesN(uint64(bytes), 3), " ", "")
}

// Count is empty for none.
func Count(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
