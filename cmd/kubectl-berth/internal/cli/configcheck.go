package cli

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/pod/podconfig"
)

// sightTime is how long a watch gives Berth to notice an edit that the plugin cannot check for itself.
const sightTime = 2 * time.Second

// hasSeenConfiguration reports whether a status that calls the rollout complete knows the present configuration.
// An edit of that raises no generation, and Berth may be down.
func (w *rolloutWatch) hasSeenConfiguration(ctx context.Context, namespace string, report *statusReport) bool {
	contents := map[string]*podconfig.Content{}
	for source, timeline := range podconfig.RecordIn(report.configuration, time.Now()).Timelines {
		if len(timeline) == 0 {
			continue
		}
		if _, read := contents[source.Name]; !read && source.Kind == podconfig.ConfigMap {
			contents[source.Name] = w.readConfigMap(ctx, namespace, source.Name)
		}
		content := contents[source.Name]
		switch {
		// A Secret's digest takes Berth's key.
		case source.Kind == podconfig.Secret, content == nil:
			if time.Since(w.began) < sightTime {
				return false
			}
		// Berth keeps the last content of what is required and missing.
		case report.configProblem != "" && !content.Has(source.Key):
			continue
		case content.Digest(namespace, source) != timeline[len(timeline)-1].Digest:
			return false
		}
	}
	return true
}

// readConfigMap returns nil if it cannot be read.
func (w *rolloutWatch) readConfigMap(ctx context.Context, namespace, name string) *podconfig.Content {
	object, err := w.session.kube.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &podconfig.Content{}
	}
	if err != nil {
		return nil
	}
	return new(podconfig.OfConfigMap(object))
}
