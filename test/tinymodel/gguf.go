package tinymodel

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// The file format is described in docs/gguf.md of github.com/ggml-org/ggml.
const (
	ggufVersion   uint32 = 3
	float32Tensor uint32 = 0
	alignment            = 32
)

// Types of metadata values.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeBool    uint32 = 7
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

type property struct {
	key   string
	value any
}

// A tensor is one or more rows of width numbers. A row's size is a multiple of
// the alignment, so tensors need no padding between them.
type tensor struct {
	name    string
	numbers []float32
}

func encode(properties []property, tensors []tensor) []byte {
	var file, data encoder
	file.WriteString("GGUF")
	file.put(ggufVersion, uint64(len(tensors)), uint64(len(properties)))
	for _, property := range properties {
		file.put(property.key)
		file.putTyped(property.value)
	}
	for _, tensor := range tensors {
		file.put(tensor.name)
		if rows := len(tensor.numbers) / width; rows == 1 {
			file.put(uint32(1), uint64(width))
		} else {
			file.put(uint32(2), uint64(width), uint64(rows))
		}
		file.put(float32Tensor, uint64(data.Len()))
		data.put(tensor.numbers)
	}
	for file.Len()%alignment != 0 {
		file.WriteByte(0)
	}
	return append(file.Bytes(), data.Bytes()...)
}

type encoder struct{ bytes.Buffer }

// put writes numbers in little-endian order, and strings after their length.
func (e *encoder) put(values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			e.put(uint64(len(text)), []byte(text))
		} else if err := binary.Write(e, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

// putTyped writes a metadata value after its type.
func (e *encoder) putTyped(value any) {
	switch value := value.(type) {
	case uint32:
		e.put(typeUint32, value)
	case float32:
		e.put(typeFloat32, value)
	case bool:
		e.put(typeBool, value)
	case string:
		e.put(typeString, value)
	case []int32:
		e.put(typeArray, typeInt32, uint64(len(value)), value)
	case []float32:
		e.put(typeArray, typeFloat32, uint64(len(value)), value)
	case []string:
		e.put(typeArray, typeString, uint64(len(value)))
		for _, text := range value {
			e.put(text)
		}
	default:
		panic(fmt.Sprintf("no GGUF type for %T", value))
	}
}
