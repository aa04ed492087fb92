// Package onnxpb is the part of the ONNX file format that ortserve reads and
// writes. Other fields survive a round trip as unknown fields.
package onnxpb

//go:generate go run ../../../../v2/internal/protogen onnx.proto
