package controller_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/informers"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	"github.com/berth-project/berth/pkg/controller"
)

func TestSelect(t *testing.T) {
	for _, list := range [][]string{nil, {"*"}, {"*", "cloneset"}} {
		if got, err := controller.Select(list); err != nil || !slices.Equal(got, controller.Names()) {
			t.Errorf("%v gives %v, %v", list, got, err)
		}
	}
	others := []string{"imagepulljob", "imagelistpulljob", "nodeimage"}
	if got, err := controller.Select([]string{"-cloneset"}); err != nil || !slices.Equal(got, others) {
		t.Errorf("-cloneset gives %v, %v", got, err)
	}
	if _, err := controller.Select([]string{"-clone"}); err == nil {
		t.Error("an unknown name is accepted")
	}
}

// The bubble fails the test if a goroutine outlives it.
func TestTwoInstancesShareAHostAndLeaveNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kube := kubefake.NewClientset()
		berth := fake.NewSimpleClientset()
		config := controller.Config{
			KubeClient:    kube,
			Client:        berth,
			KubeInformers: informers.NewSharedInformerFactory(kube, 0),
			Informers:     externalversions.NewSharedInformerFactory(berth, 0),
			Registerer:    prometheus.NewRegistry(),
		}
		first := newControllers(t, config)
		second := newControllers(t, config)
		newControllers(t, config) // this instance never runs, and so must start nothing
		if calls := fmt.Sprint(kube.Actions(), berth.Actions()); calls != "[] []" {
			t.Errorf("New called the API: %s", calls)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		config.KubeInformers.StartWithContext(ctx)
		config.Informers.StartWithContext(ctx)
		defer config.KubeInformers.Shutdown()
		defer config.Informers.Shutdown()
		if err := controller.Run(ctx, slices.Concat(first, second)); err != nil {
			t.Error(err)
		}
	})
}

func newControllers(t *testing.T, config controller.Config) []controller.Controller {
	t.Helper()
	controllers, err := controller.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return controllers
}
