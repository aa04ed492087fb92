package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestInferOnModelsThatDoNotGenerate(t *testing.T) {
	server := servertest.Start(t, "--threads=1", exampleModels+"tickets", exampleModels+"iris",
		"vectors="+tinyEncoders+"sentences-mean", "labels="+tinyEncoders+"bert-sequence")
	for model, want := range map[string]string{
		"tickets": `^output_label: \[shipping\]\noutput_probability: \[\S+ \S+ \S+\] for \["billing","shipping","technical"\]\n$`,
		"vectors": `^embedding: \[-?\d`,
		"labels":  `^\{"label": ".+", "score": .+\}\n$`,
		"iris":    `model "iris" takes no text`,
	} {
		printed, err := exec.Command(servertest.Binary(t), "infer", "--url", server.URL, model, "Where is my parcel?").CombinedOutput()
		assert.Regexp(t, want, string(printed))
		assert.Equal(t, model == "iris", err != nil, err)
	}
}
