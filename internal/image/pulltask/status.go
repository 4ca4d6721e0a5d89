package pulltask

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// BuildStatus collects an answer, or nil for none, for each entry of the spec.
func BuildStatus(
	nodeImage *v1alpha1.NodeImage, answerTo func(imageref.Key, *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus,
) v1alpha1.NodeImageStatus {
	status := v1alpha1.NodeImageStatus{
		ImageStatuses:    map[string]v1alpha1.ImageStatus{},
		Daemon:           nodeImage.Status.Daemon,
		ExitedContainers: nodeImage.Status.ExitedContainers,
	}
	for key, tag := range Entries(nodeImage) {
		status.Desired++
		answer := answerTo(key, tag)
		if answer == nil {
			continue
		}
		image := status.ImageStatuses[key.Name]
		image.Tags = append(image.Tags, *answer)
		status.ImageStatuses[key.Name] = image
		countPhase(&status, answer.Phase)
	}

	var results []*v1alpha1.PullResult
	for _, image := range status.ImageStatuses {
		slices.SortFunc(image.Tags, func(a, b v1alpha1.ImageTagStatus) int { return cmp.Compare(a.Tag, b.Tag) })
		for i := range image.Tags {
			results = append(results, &image.Tags[i].PullResult)
		}
	}
	ShortenMessages(results)
	return status
}

func countPhase(status *v1alpha1.NodeImageStatus, phase v1alpha1.ImagePullPhase) {
	switch phase {
	case v1alpha1.ImagePhasePulling:
		status.Pulling++
	case v1alpha1.ImagePhaseSucceeded:
		status.Succeeded++
	case v1alpha1.ImagePhaseFailed:
		status.Failed++
	default:
		status.Waiting++
	}
}

// ShortenMessages cuts each message to an equal share of mostMessageBytes.
func ShortenMessages(results []*v1alpha1.PullResult) {
	hasNoMessage := func(result *v1alpha1.PullResult) bool { return result.Message == "" }
	withMessage := slices.DeleteFunc(slices.Clone(results), hasNoMessage)
	for _, result := range withMessage {
		result.Message = shorten(result.Message, mostMessageBytes/len(withMessage))
	}
}

// shorten drops a quarter of the message at a time, because escaping makes its size as JSON hard to foresee.
func shorten(message string, mostEncodedBytes int) string {
	for message != "" && encodedSize(message) > mostEncodedBytes {
		message = strings.ToValidUTF8(message[:len(message)*3/4], "")
	}
	return message
}
