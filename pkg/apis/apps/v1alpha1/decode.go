package v1alpha1

import (
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/berth-project/berth/internal/kube/quantities"
)

// A list that fails to decode stops an informer for every object in it. No schema rules out
// all that Go's types refuse, and an object may have been stored under another schema. So
// no spec and no status fails to decode: a spec reports the fault in DecodeError, and a
// status loses the value, which its controller writes again.

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Template empty, so the API server refuses the spec if a client writes it back.
func (s *CloneSetSpec) UnmarshalJSON(data []byte) error {
	type plain CloneSetSpec
	problem := decodeWhatFits(data, (*plain)(s), unmarshalWithQuantities)
	if problem == "" {
		s.DecodeError = ""
		return nil
	}

	// A lost replicas or partition would be taken for its default, so these fields count only together.
	*s = CloneSetSpec{}
	withoutTemplates := struct {
		*plain
		Template             json.RawMessage `json:"template"`
		VolumeClaimTemplates json.RawMessage `json:"volumeClaimTemplates"`
	}{plain: (*plain)(s)}
	err := utiljson.Unmarshal(data, &withoutTemplates)
	if err != nil {
		*s = CloneSetSpec{}
	}
	s.DecodeError = problem
	return nil
}

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Image empty, so the API server refuses the spec if a client writes it back.
func (s *ImagePullJobSpec) UnmarshalJSON(data []byte) error {
	type plain ImagePullJobSpec
	s.DecodeError = decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	if s.DecodeError != "" {
		s.Image = ""
	}
	return nil
}

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Images empty, so the API server refuses the spec if a client writes it back.
func (s *ImageListPullJobSpec) UnmarshalJSON(data []byte) error {
	type plain ImageListPullJobSpec
	s.DecodeError = decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	if s.DecodeError != "" {
		s.Images = nil
	}
	return nil
}

// UnmarshalJSON leaves out the tags that it cannot decode, and reports the first in DecodeError.
func (s *NodeImageSpec) UnmarshalJSON(data []byte) error {
	type plain NodeImageSpec
	s.DecodeError = decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *CloneSetStatus) UnmarshalJSON(data []byte) error {
	type plain CloneSetStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *ImagePullJobStatus) UnmarshalJSON(data []byte) error {
	type plain ImagePullJobStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *ImageListPullJobStatus) UnmarshalJSON(data []byte) error {
	type plain ImageListPullJobStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// UnmarshalJSON leaves out what it cannot decode.
func (s *NodeImageStatus) UnmarshalJSON(data []byte) error {
	type plain NodeImageStatus
	decodeWhatFits(data, (*plain)(s), utiljson.Unmarshal)
	return nil
}

// unmarshalWithQuantities refuses the quantities that would keep the decoder busy for hours.
func unmarshalWithQuantities(data []byte, into any) error {
	err := quantities.Check(data)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}
