package trim

import (
	"encoding/json"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestSharerLosesNothingAndSharesWhatIsEqual(t *testing.T) {
	ownedBy := func(job string) *v1alpha1.NodeImage {
		tags := []v1alpha1.ImageTagSpec{{Tag: "1", OwnerReferences: []corev1.ObjectReference{{Name: job}}}}
		answers := []v1alpha1.ImageTagStatus{{Tag: "1", Digest: job}}
		return &v1alpha1.NodeImage{
			Spec:   v1alpha1.NodeImageSpec{Images: map[string]v1alpha1.ImageSpec{"app": {Tags: tags}}},
			Status: v1alpha1.NodeImageStatus{ImageStatuses: map[string]v1alpha1.ImageStatus{"app": {Tags: answers}}},
		}
	}
	var sharer Sharer
	var owners []*corev1.ObjectReference
	for _, job := range []string{"a", "a", "b"} {
		nodeImage := ownedBy(job)
		if _, err := sharer.Object(nodeImage); err != nil || !reflect.DeepEqual(nodeImage, ownedBy(job)) {
			t.Errorf("got %+v, %v", nodeImage, err)
		}
		owners = append(owners, &nodeImage.Spec.Images["app"].Tags[0].OwnerReferences[0])
	}
	if owners[0] != owners[1] || owners[1].Name != "a" {
		t.Errorf("the owners are %v", owners)
	}
}

func TestSharerLosesNothingOfAPodAndSharesItsStrings(t *testing.T) {
	decoded := func() *corev1.Pod {
		pod := &corev1.Pod{}
		const text = `{
			"metadata": {"labels": {"app": "web"}, "annotations": {"note": "1"}, "ownerReferences": [{"name": "web"}]},
			"spec": {"containers": [{"name": "app", "image": "app:1", "env": [{"name": "A", "value": "b"}]}]},
			"status": {"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [{"name": "app"}]}}`
		if err := json.Unmarshal([]byte(text), pod); err != nil {
			t.Fatal(err)
		}
		return pod
	}
	var sharer Sharer
	first, second := decoded(), decoded()
	for _, pod := range []*corev1.Pod{first, second} {
		if _, err := sharer.Object(pod); err != nil || !reflect.DeepEqual(pod, decoded()) {
			t.Errorf("got %+v, %v", pod, err)
		}
	}
	address := func(text string) uintptr { return reflect.ValueOf(text).Pointer() }
	if address(first.Spec.Containers[0].Image) != address(second.Spec.Containers[0].Image) {
		t.Error("each pod has its own copy of the image's name")
	}
}
