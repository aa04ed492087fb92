package python

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// writeWheel makes a package whose module has this code.
func writeWheel(t *testing.T, dir, name, code, metadata string) (filename string) {
	t.Helper()
	filename, info := name+"-1.0-py3-none-any.whl", name+"-1.0.dist-info/"
	out, err := os.Create(filepath.Join(dir, filename))
	require.NoError(t, err)
	defer out.Close()
	wheel := zip.NewWriter(out)
	for path, content := range map[string]string{
		name + ".py":      code,
		info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n" + metadata,
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   "",
	} {
		member, err := wheel.Create(path)
		require.NoError(t, err)
		_, err = member.Write([]byte(content))
		require.NoError(t, err)
	}
	require.NoError(t, wheel.Close())
	return filename
}

func TestRequirementsAreLayeredAndBuiltOnce(t *testing.T) {
	t.Setenv("PIP_NO_INDEX", "1")
	lower := newEnvironment(t)
	if exec.Command(lower.Python, "-c", "import pip, venv").Run() != nil {
		t.Skip("needs pip and venv")
	}
	prepare := func(e *Environment, requirements string) (string, error) {
		e.Requirements = []byte(requirements)
		write(t, e.Dir, RequirementsFile, requirements)
		return e.Prepare(t.Context())
	}
	base, err := prepare(&lower, writeWheel(t, lower.Dir, "lower", "VALUE = 40", ""))
	require.NoError(t, err)

	// The base is itself a virtual environment, and satisfies a dependency.
	upper := newEnvironment(t)
	upper.Python = base
	upper.Requirements = []byte(writeWheel(t, upper.Dir, "upper", "import lower; VALUE = lower.VALUE + 2", "Requires-Dist: lower\n"))
	write(t, upper.Dir, RequirementsFile, string(upper.Requirements))
	var interpreters [2]string
	var group errgroup.Group
	for i := range interpreters {
		group.Go(func() (err error) {
			interpreters[i], err = upper.Prepare(t.Context())
			return err
		})
	}
	require.NoError(t, group.Wait())
	assert.Equal(t, interpreters[0], interpreters[1])
	printed, err := exec.Command(interpreters[0], "-c", "import upper; print(upper.VALUE)").CombinedOutput()
	require.NoError(t, err, string(printed))
	assert.Equal(t, "42\n", string(printed))
	assert.Error(t, exec.Command(base, "-c", "import upper").Run(), "the base is left alone")

	// A changed wheel is a new environment, and a failed build leaves none.
	writeWheel(t, upper.Dir, "upper", "", "Requires-Dist: absent\n")
	_, err = upper.Prepare(t.Context())
	assert.ErrorContains(t, err, "No matching distribution found for absent")
	built, err := filepath.Glob(filepath.Join(upper.CacheDir, "python", "*", "bin"))
	require.NoError(t, err)
	assert.Equal(t, []string{filepath.Dir(interpreters[0])}, built)
}

func TestNoRequirementsNeedNoEnvironment(t *testing.T) {
	e := newEnvironment(t)
	e.Requirements = []byte("# nothing yet\n\n")
	_, err := e.Prepare(t.Context())
	require.NoError(t, err)
	assert.NoDirExists(t, filepath.Join(e.CacheDir, "python"))

	e.Python = filepath.Join(e.Dir, "absent")
	_, err = e.Prepare(t.Context())
	assert.ErrorContains(t, err, "name an interpreter with --python")
}
