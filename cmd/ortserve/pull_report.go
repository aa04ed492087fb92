package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/display"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
)

// deviceReport is what one server with all the pulled models needs of a kind of device.
type deviceReport struct {
	// Checked says whether such figures have been compared with real peaks.
	Checked   bool        `json:"checked"`
	PeakBytes int64       `json:"peak_bytes"`
	RoomBytes int64       `json:"room_bytes"`
	Models    []modelNeed `json:"models"`
}

type modelNeed struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	runtimes.Need
}

func reportOn(prepared []models.PreparedModel, cuda bool) deviceReport {
	report := deviceReport{Checked: !cuda}
	var needs []runtimes.Need
	for _, m := range prepared {
		need := m.Needs.CPU
		if cuda {
			need = m.Needs.CUDA
		}
		report.Models, needs = append(report.Models, modelNeed{m.Name, m.Version, need}), append(needs, need)
	}
	report.PeakBytes, report.RoomBytes = runtimes.Footprint(needs, cuda)
	return report
}

func printNeeds(out io.Writer, prepared []models.PreparedModel, asJSON bool) error {
	cpu, cuda := reportOn(prepared, false), reportOn(prepared, true)
	if asJSON {
		return display.JSON(out, map[string]deviceReport{"cpu": cpu, "cuda": cuda})
	}
	return cmp.Or(
		cpu.print(out, "Memory on the CPU:", "With the program itself, the peak is about %s. Give the server %s or more.\n\n"),
		cuda.print(out, "Memory on a GPU (calculated, and never measured on one):", "With CUDA itself, the peak is about %s. The GPU should have %s free.\n"))
}

func (r deviceReport) print(out io.Writer, title, conclusion string) error {
	rows := [][]string{{"MODEL", "DTYPE", "CONTEXT", "CALLERS", "WEIGHTS", "CACHE", "WORKING", "TOTAL", "ONE MORE CALLER"}}
	var notes []string
	for _, m := range r.Models {
		name := m.Name
		if m.Version != "" {
			name += "@" + m.Version
		}
		words := []string{name}
		for _, note := range m.Notes {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
			words = append(words, fmt.Sprintf("[%d]", slices.Index(notes, note)+1))
		}
		rows = append(rows, []string{
			strings.Join(words, " "), m.DType, display.Count(m.Context), display.Count(m.Sequences), display.Bytes(m.WeightBytes),
			display.Bytes(m.CacheBytes), display.Bytes(m.WorkingBytes), display.Bytes(m.Bytes()), display.Bytes(m.SequenceBytes),
		})
	}
	fmt.Fprintln(out, title)
	if err := display.Table(out, rows); err != nil {
		return err
	}
	for i, note := range notes {
		fmt.Fprintf(out, "[%d] %s\n", i+1, display.Text(note))
	}
	_, err := fmt.Fprintf(out, conclusion, display.Bytes(r.PeakBytes), display.Bytes(r.RoomBytes))
	return err
}
