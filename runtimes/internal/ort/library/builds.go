// Package library finds, fetches and opens ONNX Runtime's shared library.
package library

import "runtime"

const (
	// Version is the release of ONNX Runtime that is fetched.
	Version = "1.30.0"
	// OldestVersion is the first release with the C API that the binding asks for.
	OldestVersion = "1.29"

	// CUDAProvider is the file that a CUDA build keeps beside its main library.
	CUDAProvider   = "libonnxruntime_providers_cuda.so"
	sharedProvider = "libonnxruntime_providers_shared.so"
	linuxLibrary   = "libonnxruntime.so.1"
	darwinLibrary  = "libonnxruntime.dylib"
)

// Build is a variant of the library. The CUDA build also runs on the CPU.
type Build string

// The builds that can be fetched.
const (
	CPU  Build = "cpu"
	CUDA Build = "cuda"
)

// release is where one build for one platform is published. Each package lists
// the main library first.
type release struct {
	wheel         string // the Python package
	wheelPlatform string
	wheelFiles    []pinnedFile
	npmFiles      []pinnedFile // empty if the npm package lacks this build
}

// pinnedFile is a member of a package's archive and the name it is kept under.
type pinnedFile struct {
	member string
	name   string
	size   int64
	sha256 string
}

const (
	npmPackage = "onnxruntime-node"
	// wheelPython selects one wheel whatever Python runs pip. It is part of the
	// pin: the wheels for other versions hold libraries with other checksums.
	wheelPython = "3.13"

	inWheel = "onnxruntime/capi/"
	inNPM   = "package/bin/napi-v6/"
)

func releaseName(build Build) string {
	return runtime.GOOS + "-" + runtime.GOARCH + "-" + string(build)
}

var releases = map[string]release{
	"linux-amd64-cpu": {
		wheel: "onnxruntime", wheelPlatform: "manylinux_2_28_x86_64",
		wheelFiles: []pinnedFile{
			{inWheel + "libonnxruntime.so." + Version, linuxLibrary, 28985152, "c902c70b3003c0e99fada202f37478c515ae9bba7944c2b2abd0017bae0c82ed"},
		},
		npmFiles: []pinnedFile{
			{inNPM + "linux/x64/libonnxruntime.so.1", linuxLibrary, 45828512, "ffb75a925ba05e47b235bb66e3e3911714a80b328a9c9425539feb204aa32a23"},
		},
	},
	"linux-arm64-cpu": {
		wheel: "onnxruntime", wheelPlatform: "manylinux_2_28_aarch64",
		wheelFiles: []pinnedFile{
			{inWheel + "libonnxruntime.so." + Version, linuxLibrary, 25135496, "8a218e1e446880131115c368ec7005969a5022af9a15a26173de648fef0b7789"},
		},
		npmFiles: []pinnedFile{
			{inNPM + "linux/arm64/libonnxruntime.so.1", linuxLibrary, 25135496, "1f549d46250b005580b597f4164984aaf75b3bcb9f3aeb07c7f8a8fe60b23c76"},
		},
	},
	"darwin-arm64-cpu": {
		wheel: "onnxruntime", wheelPlatform: "macosx_14_0_arm64",
		wheelFiles: []pinnedFile{
			{inWheel + "libonnxruntime." + Version + ".dylib", darwinLibrary, 33209560, "05452268ebacf84af58ab1e21065a500687d085538067d146c34ef6f8882c5e2"},
		},
		npmFiles: []pinnedFile{
			{inNPM + "darwin/arm64/libonnxruntime." + Version + ".dylib", darwinLibrary, 44589928, "685d2be5dba1309c89d3a5324b7fd06a5c42f1a61bfea32d14c4cc28d072121d"},
		},
	},
	"linux-amd64-cuda": {
		wheel: "onnxruntime-gpu", wheelPlatform: "manylinux_2_28_x86_64",
		wheelFiles: []pinnedFile{
			{inWheel + "libonnxruntime.so." + Version, linuxLibrary, 29062976, "5a140dc17c8b60b35b2ceab0bb533e65ac54f06a208948417c1f9c31df6afc4c"},
			{inWheel + sharedProvider, sharedProvider, 14632, "086ec1d5388f64153d9c63470d126693db9a182c8ce236d3a1119068471b8a0d"},
			{inWheel + CUDAProvider, CUDAProvider, 272054000, "afd77f8d1e05544456476e244601ff08d444ff90921d6d73b2066c124f109bd2"},
		},
	},
	"linux-arm64-cuda": {
		wheel: "onnxruntime-gpu", wheelPlatform: "manylinux_2_34_aarch64",
		wheelFiles: []pinnedFile{
			{inWheel + "libonnxruntime.so." + Version, linuxLibrary, 24937176, "149726984a7ee40190a950c7c84f588772ef9967c3443ca6485300806474a39b"},
			{inWheel + sharedProvider, sharedProvider, 198792, "1fc9a38c51a15164ae7d126f4e89447e718e47bd0a934eaa1a86bb60a6ec4955"},
			{inWheel + CUDAProvider, CUDAProvider, 228681488, "1535181ed2d04de27a8fd1e1edfe794f3b2c9ba5b4bc2cba487089a475be7ef2"},
		},
	},
}
