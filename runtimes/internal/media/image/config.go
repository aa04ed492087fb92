package image

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// ConfigFile describes a model's preprocessing.
const ConfigFile = "preprocessor_config.json"

const longestEdge = 4096

type config struct {
	Resizes    bool    `json:"do_resize"`
	Crops      bool    `json:"do_center_crop"`
	Rescales   bool    `json:"do_rescale"`
	Normalizes bool    `json:"do_normalize"`
	Size       any     `json:"size"`
	CropSize   any     `json:"crop_size"`
	IsSquare   bool    `json:"default_to_square"`
	CropShare  float64 `json:"crop_pct"`
	Resample   int     `json:"resample"`
	Factor     float64 `json:"rescale_factor"`
	Mean       triple  `json:"image_mean"`
	Deviation  triple  `json:"image_std"`
}

// triple has a number for each channel, or one for all.
type triple [channels]float32

func (t *triple) UnmarshalJSON(text []byte) error {
	var values []float32
	if err := json.Unmarshal([]byte("["+strings.Trim(string(text), "[]")+"]"), &values); err != nil || len(values) != 1 && len(values) != channels {
		return errors.New("image_mean and image_std must each be one number or three")
	}
	copy(t[:], slices.Repeat(values, channels))
	return nil
}

var (
	half      = triple{0.5, 0.5, 0.5}
	mobileNet = config{Size: 256.0, Crops: true, CropSize: 224.0, Resample: 2, Mean: half, Deviation: half}
	clip      = config{
		Size: 224.0, Crops: true, CropSize: 224.0, Resample: 3,
		Mean: triple{0.48145466, 0.4578275, 0.40821073}, Deviation: triple{0.26862954, 0.26130258, 0.27577711},
	}
)

// classes have the defaults of transformers' processors.
var classes = map[string]config{
	"ViT":      {Size: 224.0, IsSquare: true, Resample: 2, Mean: half, Deviation: half},
	"Siglip":   {Size: map[string]any{"height": 224.0, "width": 224.0}, Resample: 3, Mean: half, Deviation: half},
	"ConvNext": {Size: 384.0, CropShare: 0.875, Resample: 3, Mean: half, Deviation: half},
	"Bit":      clip,
	"CLIP":     clip,
	// Only a user's own ONNX graph has these.
	"Beit":        {Size: 224.0, IsSquare: true, CropSize: 224.0, Resample: 3, Mean: half, Deviation: half},
	"DeiT":        {Size: 256.0, IsSquare: true, Crops: true, CropSize: 224.0, Resample: 3, Mean: half, Deviation: half},
	"MobileNetV1": mobileNet,
	"MobileNetV2": mobileNet,
}

var classesByModel = map[string]string{"vit": "ViT", "siglip": "Siglip", "convnext": "ConvNext", "resnet": "ConvNext", "dinov2": "Bit", "clip": "CLIP"}

var classEnding = regexp.MustCompile(`(ImageProcessor|FeatureExtractor)(Fast|Pil)?$`)

var configKeys = keys.Table{
	Applied: []string{
		"image_processor_type", "feature_extractor_type", "do_resize", "do_center_crop", "do_rescale", "do_normalize", "size", "crop_size",
		"default_to_square", "crop_pct", "resample", "rescale_factor", "image_mean", "image_std",
	},
	// The pipelines convert every image to RGB first, and no request has a map of labels.
	Harmless: []string{
		"processor_class", "do_convert_rgb", "data_format", "input_data_format", "device", "return_tensors", "disable_grouping",
		"do_reduce_labels", "reduce_labels",
	},
	Refused: map[string][]string{"do_pad": {"false"}, "use_square_size": {"false"}, "auto_map": nil},
}

// NewProcessor takes a parsed [ConfigFile]. The model's type gives the class of one that names none.
// With neither, the file is taken to be written by hand, and has ViT's defaults.
func NewProcessor(values map[string]any, modelType string) (*Processor, error) {
	named, _ := cmp.Or(values["image_processor_type"], values["feature_extractor_type"]).(string)
	class := cmp.Or(classEnding.ReplaceAllString(named, ""), classesByModel[cmp.Or(modelType, "vit")])
	c, known := classes[class]
	switch supported := strings.Join(slices.Sorted(maps.Keys(classes)), ", "); {
	case !known && named == "":
		return nil, fmt.Errorf("image_processor_type: it is missing, and model_type %.60q implies none; name the processor of one of %s", modelType, supported)
	case !known:
		return nil, fmt.Errorf("image_processor_type: %.60q is not supported, only the processors of %s", named, supported)
	case named == "" && modelType == "":
		if err := checkHandWritten(values); err != nil {
			return nil, err
		}
	}
	c.Resizes, c.Rescales, c.Normalizes, c.Factor = true, true, true, 1.0/255
	set := maps.Clone(values)
	maps.DeleteFunc(set, func(_ string, value any) bool { return value == nil })
	text, err := json.Marshal(set)
	if err = cmp.Or(err, configKeys.Check(values, keys.Writer{}), json.Unmarshal(text, &c)); err != nil {
		return nil, err
	}
	p := &Processor{filter: filters[c.Resample]}
	if p.filter.weight == nil {
		return nil, fmt.Errorf("resample: %d is not supported, only 1 (Lanczos), 2 (bilinear) and 3 (bicubic)", c.Resample)
	}
	if c.Normalizes && slices.Contains(c.Deviation[:], 0) {
		return nil, errors.New("image_std: it cannot be 0")
	}
	for channel := range channels {
		for value := range 256 {
			level := float32(value)
			if c.Rescales {
				level = float32(float64(value) * c.Factor)
			}
			if c.Normalizes {
				level = (level - c.Mean[channel]) / c.Deviation[channel]
			}
			p.levels[channel][value] = level
		}
	}
	return p, p.readSizes(c, class == "ConvNext")
}

// checkHandWritten refuses what transformers would pass over, since its writer meant it to apply.
func checkHandWritten(values map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch {
		case values[key] == nil || strings.HasPrefix(key, "_"):
		case key == "crop_size" && values["do_center_crop"] == nil:
			return errors.New("crop_size: it has no effect without do_center_crop; set that too")
		case key == "crop_pct":
			return errors.New("crop_pct: only ConvNeXt's processor has it; set image_processor_type to ConvNextImageProcessor")
		case !configKeys.Has(key):
			return fmt.Errorf("%.60s: no such key; those that apply are %s", key, strings.Join(configKeys.Applied, ", "))
		}
	}
	return nil
}

func (p *Processor) readSizes(c config, isConvNext bool) (err error) {
	if c.Resizes {
		if p.exact, p.shorter, err = readSize("size", c.Size, c.IsSquare); err != nil {
			return err
		}
		p.Size = p.exact
	}
	if isConvNext && c.Resizes {
		// From this size on, ConvNeXt's processor warps an image and does not crop it.
		const warpedFrom = 384
		switch p.Size = image.Pt(p.shorter, p.shorter); {
		case p.shorter == 0 || c.Crops || c.CropShare < 0.1:
			return errors.New("size: ConvNeXt's processor needs a shortest_edge, a crop_pct of at least 0.1, and no do_center_crop")
		case p.shorter >= warpedFrom:
			p.exact = p.Size
		default:
			p.shorter = max(int(float64(p.shorter)/c.CropShare), 1)
		}
	}
	if c.Crops {
		if p.Size, _, err = readSize("crop_size", c.CropSize, true); err != nil {
			return err
		}
	}
	if p.Size == (image.Point{}) {
		return errors.New("size: images would keep their own shapes, and a batch needs one; give size a height and a width, or set do_center_crop")
	}
	return nil
}

// readSize gives one of its two results. A lone number is a square or the shorter edge.
func readSize(key string, value any, isSquare bool) (exact image.Point, shorter int, _ error) {
	edge := func(value any) int {
		if number, _ := value.(float64); number >= 1 && number <= longestEdge {
			return int(number)
		}
		return 0
	}
	switch v := value.(type) {
	case []any:
		if len(v) == 2 {
			exact = image.Pt(edge(v[1]), edge(v[0]))
		}
	case map[string]any:
		if maps.DeleteFunc(v, func(_ string, value any) bool { return value == nil }); len(v) == 1 {
			shorter = edge(v["shortest_edge"])
		} else if len(v) == 2 {
			exact = image.Pt(edge(v["width"]), edge(v["height"]))
		}
	default:
		if shorter = edge(v); isSquare {
			exact, shorter = image.Pt(shorter, shorter), 0
		}
	}
	if shorter == 0 && exact.X*exact.Y == 0 {
		return exact, 0, fmt.Errorf("%s: %.60v is not supported; it takes a height and a width, or a shortest_edge, of up to %d", key, fmt.Sprint(value), longestEdge)
	}
	return exact, shorter, nil
}
