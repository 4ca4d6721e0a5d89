package v1alpha1

import (
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// A list that fails to decode stops an informer for every object in it, and no schema
// rules out all that Go's types refuse. So these decoders confine a fault to its object.

// UnmarshalJSON reports what it cannot decode in DecodeError instead of failing. It then
// leaves Template empty, so the API server refuses the spec if a client writes it back.
func (s *CloneSetSpec) UnmarshalJSON(data []byte) error {
	type plain CloneSetSpec
	err := utiljson.Unmarshal(data, (*plain)(s))
	if err == nil {
		s.DecodeError = ""
		return nil
	}

	*s = CloneSetSpec{}
	withoutTemplates := struct {
		*plain
		Template             json.RawMessage `json:"template"`
		VolumeClaimTemplates json.RawMessage `json:"volumeClaimTemplates"`
	}{plain: (*plain)(s)}
	if utiljson.Unmarshal(data, &withoutTemplates) != nil {
		*s = CloneSetSpec{}
	}
	s.DecodeError = err.Error()
	return nil
}

// UnmarshalJSON drops the fields with times if it cannot decode one; the controller writes them again.
func (s *CloneSetStatus) UnmarshalJSON(data []byte) error {
	type plain CloneSetStatus
	if utiljson.Unmarshal(data, (*plain)(s)) == nil {
		return nil
	}

	*s = CloneSetStatus{}
	withoutConditions := struct {
		*plain
		Conditions       json.RawMessage `json:"conditions"`
		LastProgressTime json.RawMessage `json:"lastProgressTime"`
	}{plain: (*plain)(s)}
	if utiljson.Unmarshal(data, &withoutConditions) != nil {
		*s = CloneSetStatus{}
	}
	return nil
}
