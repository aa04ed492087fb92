package rowflow

import (
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Operators of other domains go by these prefixes.
var domainPrefixes = map[string]string{"": "", "ai.onnx": "", "ai.onnx.ml": "ml.", "com.microsoft": "ms."}

func ruleFor(node *onnxpb.Node) rule {
	prefix, known := domainPrefixes[node.GetDomain()]
	if !known {
		return nil
	}
	// These follow subgraphs by the table, so the table cannot name them.
	switch name := prefix + node.GetOpType(); name {
	case "If":
		return branch
	case "Loop":
		return loop
	case "Scan":
		return scan
	default:
		return rules[name]
	}
}

var rules = byOperator(map[string]rule{
	`Abs Acos Acosh And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Celu Clip Cos Cosh
	Elu Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Mean
	Mish Neg Not Or PRelu Pow Reciprocal RegexFullMatch Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign
	Sqrt StringConcat Sum Swish Tan Tanh ThresholdedRelu Xor
	ms.BiasGelu ms.FastGelu ms.Gelu ms.QLinearAdd ms.QLinearLeakyRelu ms.QLinearMul ms.QLinearSigmoid ms.QuickGelu`: elementwise,
	`CastLike DequantizeLinear Dropout QuantizeLinear ms.DequantizeLinear ms.QuantizeLinear
	ml.Binarizer ml.CategoryMapper ml.LabelEncoder`: eachElement,
	"Add Div Equal Max Min Mod Mul Sub": arithmetic,
	"Where":                             where,
	"Identity":                          identity,
	"Cast":                              cast,
	"DynamicQuantizeLinear":             dynamicQuantize,

	"Constant":        constantNode,
	"ConstantOfShape": constantOfShape,
	"Shape":           shapeOf,
	"Range":           numberRange,
	"Reshape":         reshape,
	"Flatten":         flatten,
	"Squeeze":         squeeze,
	"Unsqueeze":       unsqueeze,
	"Transpose":       transpose,
	"Expand":          expand,
	"Tile":            tile,
	"Pad":             pad,
	"Resize Upsample": resize,

	"Concat":                     concat,
	"Split":                      split,
	"Slice":                      slice,
	"Gather":                     gather,
	"GatherElements":             gatherElements,
	"GatherND":                   gatherTuples,
	"OneHot":                     oneHot,
	"TopK":                       topK,
	"ArgMax ArgMin":              argExtreme,
	"CumSum":                     cumulative,
	"Trilu":                      triangle,
	"Hardmax LogSoftmax Softmax": softmax,
	"LpNormalization":            alongAxis,

	`ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
	ReduceSumSquare`: reduce,
	"Compress NonMaxSuppression NonZero StringSplit Unique": refuse(dropsRows),

	"MatMul MatMulInteger ms.FusedMatMul ms.MatMulIntegerToFloat": matrixProduct(1),
	"QLinearMatMul":            matrixProduct(3),
	"ms.DynamicQuantizeMatMul": withSharedScale(matrixProduct(1)),
	"ms.MatMulNBits":           packedProduct,
	"Gemm ms.FusedGemm":        gemm(1, 2),
	"ms.QGemm":                 gemm(3, 6),
	"Einsum":                   einsum,

	"Conv ConvInteger ms.FusedConv": convolution(1),
	"QLinearConv":                   convolution(3),
	"ConvTranspose":                 transposedConvolution,
	"AveragePool LpPool MaxPool ms.QLinearAveragePool":                         pool,
	"GlobalAveragePool GlobalLpPool GlobalMaxPool ms.QLinearGlobalAveragePool": globalPool,
	"DepthToSpace SpaceToDepth":                                                eachImage,

	"BatchNormalization GroupNormalization InstanceNormalization LRN":  channelNorm,
	"LayerNormalization RMSNormalization SimplifiedLayerNormalization": fromAxis(-1),
	"ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization":    skipNorm,
	"ms.EmbedLayerNormalization":                                       embedNorm,
	"ms.Attention ms.MultiHeadAttention ms.QAttention":                 fusedAttention,
	"Attention":              attention,
	"GRU LSTM RNN":           recurrent,
	"ms.DynamicQuantizeLSTM": withSharedScale(recurrent),

	"ml.LinearClassifier ml.SVMClassifier ml.TreeEnsembleClassifier":              classifier,
	"ml.LinearRegressor ml.SVMRegressor ml.TreeEnsemble ml.TreeEnsembleRegressor": regressor,

	"ml.Imputer ml.Scaler":     eachFeature,
	"ml.Normalizer":            fromAxis(-1),
	"ml.ArrayFeatureExtractor": extractFeatures,
	"ml.FeatureVectorizer":     joinFeatures,
	"ml.OneHotEncoder":         encodeCategories,
	"ms.CDist":                 distances,
	"StringNormalizer":         normalizeStrings,
	"ms.Tokenizer":             tokenize,
	"TfIdfVectorizer":          countTokens,
})

func byOperator(groups map[string]rule) map[string]rule {
	table := map[string]rule{}
	for names, follow := range groups {
		for name := range strings.FieldsSeq(names) {
			table[name] = follow
		}
	}
	return table
}

func refuse(f fault) rule {
	return func(*step) []value {
		stop(f)
		return nil
	}
}
