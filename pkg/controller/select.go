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
)

// Names lists all controllers.
func Names() []string {
	return []string{cloneset.Name, imagepulljob.Name, imagelistpulljob.Name, nodeimage.Name}
}

// Select resolves a list in which "*" means all controllers, "name" adds one and "-name"
// removes one. A list with nothing but removals starts from all.
func Select(list []string) ([]string, error) {
	for _, item := range list {
		if name := strings.TrimPrefix(item, "-"); item != "*" && !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown controller %q: choose from %s", name, strings.Join(Names(), ", "))
		}
	}

	isAddition := func(item string) bool { return !strings.HasPrefix(item, "-") }
	startsFromAll := slices.Contains(list, "*") || !slices.ContainsFunc(list, isAddition)
	var selected []string
	for _, name := range Names() {
		added := startsFromAll || slices.Contains(list, name)
		if added && !slices.Contains(list, "-"+name) {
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
