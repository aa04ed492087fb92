package codecs

// The tasks that read images.
const (
	TaskImageClassification         = "image-classification"
	TaskZeroShotImageClassification = "zero-shot-image-classification"
	TaskImageFeatureExtraction      = "image-feature-extraction"
)

// ReadsImages reports whether a task is one of those.
func ReadsImages(task string) bool {
	return task == TaskImageClassification || task == TaskZeroShotImageClassification || task == TaskImageFeatureExtraction
}

// File is a [Part]: an image, in a format that its own bytes show.
type File []byte

func (File) isPart() {}
