package runtimes

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cpuLimit is how many threads this process can keep busy. A fractional quota is
// rounded down, though not below 1, since the extra thread would get the whole
// pool throttled.
func cpuLimit(root fs.FS, cpus int) int {
	for _, group := range cgroupFolders(root, "cpu") {
		numbers := readNumbers(root, group, "cpu.max")
		if len(numbers) == 0 {
			numbers = readNumbers(root, group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
		}
		if len(numbers) == 2 {
			quota, period := numbers[0], numbers[1]
			cpus = int(min(int64(cpus), max(1, quota/period)))
		}
	}
	return cpus
}

func memoryLimit(root fs.FS, bytes int64) int64 {
	for _, group := range cgroupFolders(root, "memory") {
		for _, limit := range readNumbers(root, group, "memory.max", "memory.high", "memory.limit_in_bytes") {
			bytes = min(bytes, limit)
		}
		// In cgroup v1, this is the only sign of an ancestor outside the container.
		for line := range strings.Lines(readText(root, path.Join(group, "memory.stat"))) {
			var limit int64
			if _, err := fmt.Sscanf(line, "hierarchical_memory_limit %d", &limit); err == nil && limit > 0 {
				bytes = min(bytes, limit)
			}
		}
	}
	return bytes
}

// readNumbers returns the positive numbers in some files of a folder. That
// leaves out "max" and -1, the two spellings of no limit.
func readNumbers(root fs.FS, folder string, files ...string) []int64 {
	var numbers []int64
	for _, file := range files {
		for field := range strings.FieldsSeq(readText(root, path.Join(folder, file))) {
			if number, err := strconv.ParseInt(field, 10, 64); err == nil && number > 0 {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}

// readText takes a file that cannot be read for an empty one, which sets no limit.
func readText(root fs.FS, file string) string {
	content, _ := fs.ReadFile(root, strings.TrimPrefix(file, "/"))
	return string(content)
}

// cgroupFolders lists this process's groups for a controller, in cgroup v1 and
// v2, with every visible ancestor: a limit on any of them applies.
func cgroupFolders(root fs.FS, controller string) []string {
	hasController := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	groups := map[string]string{} // by file system type
	for line := range strings.Lines(readText(root, "/proc/self/cgroup")) {
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			groups["cgroup2"] = fields[2]
		case hasController(fields[1]):
			groups["cgroup"] = fields[2]
		}
	}

	var folders []string
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`).Replace
	for line := range strings.Lines(readText(root, "/proc/self/mountinfo")) {
		// ID PARENT DEVICE ROOT MOUNTPOINT ... - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 2 {
			continue
		}
		group, ok := groups[system[0]]
		if !ok || system[0] == "cgroup" && !hasController(system[len(system)-1]) {
			continue
		}
		// A container's mount starts at its own group, not at the hierarchy's root.
		below, ok := strings.CutPrefix(group+"/", strings.TrimSuffix(unescape(mount[3]), "/")+"/")
		if !ok || strings.HasPrefix(below, "../") {
			continue
		}
		for folder := path.Clean("/" + below); ; folder = path.Dir(folder) {
			folders = append(folders, path.Join(unescape(mount[4]), folder))
			if folder == "/" {
				break
			}
		}
	}
	return folders
}
