package controller

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/imagelistpulljob"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
	"github.com/berth-project/berth/pkg/controller/workload"
)

// Names lists the controllers of OpenKruise's kinds, which are all but the workload controller.
func Names() []string {
	return []string{cloneset.Name, imagepulljob.Name, imagelistpulljob.Name, nodeimage.Name}
}

func allNames() []string { return append(Names(), workload.Name) }

// Select resolves a list in which "*" means those of Names, "name" adds one and "-name"
// removes one. A list with nothing but removals starts from "*". The workload controller must be named.
func Select(list []string) ([]string, error) { return resolve(list, Names()) }

// SelectWithWorkloads is Select for a host that sets Config.Workloads: "*" includes the workload controller.
func SelectWithWorkloads(list []string) ([]string, error) { return resolve(list, allNames()) }

// resolve is Select, with the names that "*" stands for.
func resolve(list, defaults []string) ([]string, error) {
	for _, item := range list {
		if name := strings.TrimPrefix(item, "-"); item != "*" && !slices.Contains(allNames(), name) {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(allNames(), ", "))
		}
	}

	isAddition := func(item string) bool { return !strings.HasPrefix(item, "-") }
	added := list
	if slices.Contains(list, "*") || !slices.ContainsFunc(list, isAddition) {
		added = slices.Concat(list, defaults)
	}
	var selected []string
	for _, name := range allNames() {
		if slices.Contains(added, name) && !slices.Contains(list, "-"+name) {
			selected = append(selected, name)
		}
	}

	if len(selected) == 0 {
		return nil, errors.New("no controller is selected")
	}
	if slices.Contains(selected, imagepulljob.Name) && !slices.Contains(selected, nodeimage.Name) {
		return nil, fmt.Errorf("%s needs %s in the same process, to write its requests",
			imagepulljob.Name, nodeimage.Name)
	}
	return selected, nil
}

// CanKeepWarm reports whether the selected controllers are enough for Config.KeepWarm.
func CanKeepWarm(selected []string) bool {
	return slices.Contains(selected, imagepulljob.Name) && slices.Contains(selected, imagelistpulljob.Name)
}
