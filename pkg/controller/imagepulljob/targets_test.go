package imagepulljob

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func TestUpdatedTargetCacheEqualsANewOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	nodes := map[string]*corev1.Node{}
	nodeImages := map[string]*v1alpha1.NodeImage{}
	targetsOf := func(c *targetCache) []*target {
		return c.update(slices.Collect(maps.Values(nodes)), slices.Collect(maps.Values(nodeImages)))
	}
	sameTarget := func(a, b *target) bool { return reflect.DeepEqual(a, b) }

	var kept targetCache
	for step := range 1000 {
		meta := metav1.ObjectMeta{Name: fmt.Sprint(random.IntN(5)), ResourceVersion: fmt.Sprint(step)}
		switch random.IntN(5) {
		case 0:
			delete(nodes, meta.Name)
		case 1:
			delete(nodeImages, meta.Name)
		case 2:
			nodeImages[meta.Name] = &v1alpha1.NodeImage{ObjectMeta: meta}
		case 3:
			meta.Labels = map[string]string{"type": "virtual-kubelet"}
			fallthrough
		default:
			nodes[meta.Name] = &corev1.Node{ObjectMeta: meta}
		}
		if random.IntN(3) > 0 {
			continue // several changes may share an update
		}
		got := targetsOf(&kept)
		want := targetsOf(&targetCache{})
		if !slices.EqualFunc(got, want, sameTarget) {
			t.Fatalf("after step %d the cache differs: it has %d targets, and a new one %d", step, len(got), len(want))
		}
	}
}
