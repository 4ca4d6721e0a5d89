package podedit

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// server does as the API server does. A patch conflicts if it fails, or if it names another resourceVersion.
type server struct {
	*testing.T
	stored  *corev1.Pod
	types   []types.PatchType
	patches [][]byte
}

func (s *server) Patch(
	_ context.Context, _ *corev1.Pod, patchType types.PatchType, data []byte, _ ...string,
) (*corev1.Pod, error) {
	s.types = append(s.types, patchType)
	s.patches = append(s.patches, data)
	conflict := apierrors.NewConflict(corev1.Resource("pods"), s.stored.Name, errors.New("it changed"))
	document, err := json.Marshal(s.stored)
	s.must(err)
	if patchType == types.JSONPatchType {
		patch, err := jsonpatch.DecodePatch(data)
		s.must(err)
		if document, err = patch.Apply(document); err != nil {
			return nil, conflict
		}
	} else {
		document, err = strategicpatch.StrategicMergePatch(document, data, s.stored)
		s.must(err)
	}
	patched := &corev1.Pod{}
	s.must(json.Unmarshal(document, patched))
	if patched.ResourceVersion != s.stored.ResourceVersion {
		return nil, conflict
	}
	return patched, nil
}

func (s *server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func TestSendTriesTheCheaperPatchWhereItIsLikelyToApply(t *testing.T) {
	const cheap, tested = types.StrategicMergePatchType, types.JSONPatchType
	newImage := setImage("logs", "logs:2")
	for name, c := range map[string]struct {
		scenario
		meanwhile change
		want      []types.PatchType
	}{
		"a pod at rest": {
			scenario: scenario{edit: newImage},
			want:     []types.PatchType{cheap},
		},
		"a pod that has changed": {
			scenario:  scenario{edit: newImage},
			meanwhile: setPodIP,
			want:      []types.PatchType{cheap, tested},
		},
		"an edit of this version alone": {
			scenario:  scenario{edit: newImage, require: (*Edit).RequireVersion},
			meanwhile: setPodIP,
			want:      []types.PatchType{cheap},
		},
		"a probe that has yet to pass": {
			scenario: scenario{given: setFalse(corev1.ContainersReady), edit: newImage},
			want:     []types.PatchType{tested},
		},
		"a new condition": {
			scenario: scenario{edit: addCondition("new")},
			want:     []types.PatchType{tested},
		},
	} {
		t.Run(name, func(t *testing.T) {
			read := c.given.on(servingPod())
			pods := &server{T: t, stored: read}
			if c.meanwhile != nil {
				pods.stored = nextVersion(read, c.meanwhile)
			}
			_, _ = c.editOf(read).Send(t.Context(), pods) // the other tests check the outcome
			if !slices.Equal(pods.types, c.want) {
				t.Errorf("sent %v, want %v", pods.types, c.want)
			}
		})
	}
}

func TestEmptiedFieldsOfAConditionAreEmptiedOnTheServer(t *testing.T) {
	scenario{edit: func(pod *corev1.Pod) { podstate.Condition(pod, gate).Message = "" }}.run(t)
}

func TestGateIsNotAddedBesideOneThatThePolicyHasAdded(t *testing.T) {
	scenario{
		given:         setLabel(v1alpha1.OpenGatesLabel, "true"),
		edit:          all(setLabel("state", "next"), addCondition("new")),
		conflictsWith: map[string]change{"the policy": addCondition("new")},
	}.run(t)
}
