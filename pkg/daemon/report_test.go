package daemon

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
)

func TestStatusWritesAreSkippedLimitedAndRefreshed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(&v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "uid"}})
		d, err := New(Config{KubeClient: kubefake.NewClientset().CoreV1(), Client: client, NodeName: "node"})
		if err != nil {
			t.Fatal(err)
		}
		report := func(message string) (wrote bool, again time.Duration) {
			stored, _ := client.AppsV1alpha1().NodeImages().Get(t.Context(), "node", metav1.GetOptions{})
			client.ClearActions()
			d.health.set(runtimeState{true, message})
			if again, err = d.report(t.Context(), stored); err != nil {
				t.Fatal(err)
			}
			return len(client.Actions()) > 0, again
		}

		for i := range writeBurst {
			if wrote, _ := report(fmt.Sprint(i)); !wrote {
				t.Fatalf("write %d of the burst was held back", i)
			}
		}
		if wrote, again := report("last"); wrote || again != 2*time.Second {
			t.Fatalf("past the burst: wrote %v, again in %v", wrote, again)
		}
		time.Sleep(2 * time.Second)
		if wrote, _ := report("last"); !wrote {
			t.Fatal("the held write was not made")
		}

		time.Sleep(time.Minute)
		wrote, again := report("last")
		if again += time.Minute; wrote || again < 12*time.Hour || again > 13*time.Hour {
			t.Fatalf("unchanged: wrote %v, again in %v", wrote, again)
		}
		time.Sleep(again)
		if wrote, _ := report("last"); !wrote {
			t.Error("the status was not refreshed")
		}
	})
}
