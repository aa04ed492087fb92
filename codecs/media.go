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

// TaskSpeechRecognition transcribes recordings, or translates them.
const TaskSpeechRecognition = "automatic-speech-recognition"

// Medium is what a task reads in place of texts.
type Medium string

// These are also the first halves of their files' content types.
const (
	Image Medium = "image"
	Audio Medium = "audio"
)

// MediumOf is empty for a task that reads texts.
func MediumOf(task string) Medium {
	switch {
	case ReadsImages(task):
		return Image
	case task == TaskSpeechRecognition:
		return Audio
	default:
		return ""
	}
}

// File is a [Part]: an image or a recording, in a format that its own bytes show.
type File []byte

func (File) isPart() {}
