package runtimes

import (
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestLimitsFollowTheCgroup(t *testing.T) {
	const (
		cpus, memory = 16, 64 << 30

		mountV2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		mountV1 = "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
			"32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
			"33 25 0:29 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n" +
			"34 25 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
	)
	for name, c := range map[string]struct {
		groups, mounts string
		files          map[string]string
		cpus           int
		memory         int64
	}{
		"no cgroups": {cpus: cpus, memory: memory},
		"v2 without limits": {"0::/\n", mountV2,
			map[string]string{"cpu.max": "max 100000\n", "memory.max": "max\n"}, cpus, memory},
		"v2 one CPU": {"0::/\n", mountV2,
			map[string]string{"cpu.max": "100000 100000\n", "memory.max": "1073741824\n"}, 1, 1 << 30},
		"v2 a tenth of a CPU": {"0::/\n", mountV2, map[string]string{"cpu.max": "10000 100000\n"}, 1, memory},
		"v2 two and a half":   {"0::/\n", mountV2, map[string]string{"cpu.max": "125000 50000\n"}, 2, memory},
		"v2 above the machine": {"0::/\n", mountV2,
			map[string]string{"cpu.max": "6400000 100000\n", "memory.max": "1099511627776\n"}, cpus, memory},
		"v2 nested, the tightest wins": {"0::/pods/pod:1/app\n", mountV2, map[string]string{
			"pods/cpu.max": "800000 100000\n", "pods/pod:1/cpu.max": "300000 100000\n", "pods/pod:1/app/cpu.max": "max 100000\n",
			"pods/memory.max": "4096\n", "pods/pod:1/app/memory.max": "8192\n", "pods/other/cpu.max": "100000 100000\n",
		}, 3, 4096},
		"v2 throttled below its limit": {"0::/\n", mountV2, map[string]string{"memory.max": "8192\n", "memory.high": "4096\n"}, cpus, 4096},
		"v1 limited by a parent that it cannot see": {"4:memory:/\n", mountV1, map[string]string{
			"memory/memory.limit_in_bytes": "9223372036854771712\n",
			"memory/memory.stat":           "cache 12\nhierarchical_memory_limit 536870912\nhierarchical_memsw_limit 1024\n",
		}, cpus, 512 << 20},
		"v2 outside the namespace": {"0::/../other\n", mountV2, map[string]string{"cpu.max": "100000 100000\n"}, cpus, memory},
		"v2 mounted at a path with a space": {"0::/\n", `30 25 0:26 / /sys/fs/cgroup/a\040b rw - cgroup2 none rw` + "\n",
			map[string]string{"a b/cpu.max": "400000 100000\n"}, 4, memory},
		"v1 without limits": {"4:memory:/\n2:cpu,cpuacct:/\n0::/\n", mountV1, map[string]string{
			"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
			"memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, cpus, memory},
		"v1 nested": {"4:memory:/m/n\n2:cpu,cpuacct:/a/b\n1:cpuset:/z\n0::/\n", mountV1, map[string]string{
			"cpu,cpuacct/a/cpu.cfs_quota_us": "200000\n", "cpu,cpuacct/a/cpu.cfs_period_us": "100000\n",
			"cpu,cpuacct/a/b/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/a/b/cpu.cfs_period_us": "100000\n",
			"memory/m/n/memory.limit_in_bytes": "536870912\n",
		}, 2, 512 << 20},
		"v1 container mounted at its own group": {"2:cpu:/docker/abc\n", "32 25 0:28 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n",
			map[string]string{"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4, memory},
		"v1 mount of a neighbour": {"2:cpu:/docker/abcd\n", "32 25 0:28 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n",
			map[string]string{"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, cpus, memory},
		"nonsense": {"what\n0::/\n", "short - line\n" + mountV2, map[string]string{"cpu.max": "100000 0\n", "memory.max": "lots\n"}, cpus, memory},
	} {
		t.Run(name, func(t *testing.T) {
			root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}, "proc/self/mountinfo": {Data: []byte(c.mounts)}}
			for file, content := range c.files {
				root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(content)}
			}
			assert.Equal(t, c.cpus, cpuLimit(root, cpus))
			assert.Equal(t, c.memory, memoryLimit(root, memory))
		})
	}
}

func TestLimitsOfThisMachine(t *testing.T) {
	assert.Positive(t, Host{}.WithDefaults().Threads)
	assert.LessOrEqual(t, Host{}.WithDefaults().Threads, runtime.NumCPU())
	assert.Greater(t, Host{}.WithDefaults().Memory.Free(), int64(64<<20))
	assert.Less(t, Host{}.WithDefaults().Memory.Free(), int64(1<<50))
}
