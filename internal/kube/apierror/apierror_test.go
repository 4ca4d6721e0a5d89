package apierror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var predicates = map[string]func(error) bool{
	"Refused":         Refused,
	"Persistent":      Persistent,
	"Final":           Final,
	"OutcomeUnknown":  OutcomeUnknown,
	"Stale":           Stale,
	"NotServed":       NotServed,
	"ExceedsQuota":    ExceedsQuota,
	"FailsValidation": FailsValidation,
	"FailsPatchTest":  FailsPatchTest,
}

var pods = corev1.Resource("pods")

func forbidden(cause string) error { return apierrors.NewForbidden(pods, "web", errors.New(cause)) }

// generic is an answer that names no object, as from the server's router or its patch library.
func generic(code int) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false)
}

func invalid(details *metav1.StatusDetails) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code:    http.StatusUnprocessableEntity,
		Reason:  metav1.StatusReasonInvalid,
		Details: details,
	}}
}

// answers gives, for each answer to a write, all the predicates that hold for it.
var answers = map[string]struct {
	err   error
	holds string
}{
	"success": {},
	"a conflict": {
		err:   apierrors.NewConflict(pods, "web", errors.New("the object has been modified")),
		holds: "Refused Stale",
	},
	"the object is gone": {
		err:   apierrors.NewNotFound(pods, "web"),
		holds: "Refused Persistent Stale",
	},
	"the subresource is not served": {
		err:   generic(http.StatusNotFound),
		holds: "Refused Persistent Final NotServed",
	},
	"the name is taken": {
		err:   apierrors.NewAlreadyExists(pods, "web"),
		holds: "Refused Persistent Final",
	},
	"a field is invalid": {
		err: apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "web",
			field.ErrorList{field.Required(field.NewPath("spec", "containers"), "")}),
		holds: "Refused Persistent Final FailsValidation",
	},
	"an admission policy denies it": {
		err:   invalid(&metav1.StatusDetails{Name: "web", Causes: []metav1.StatusCause{{Message: "denied request"}}}),
		holds: "Refused Persistent Final",
	},
	"a webhook calls it invalid": {
		err:   invalid(nil),
		holds: "Refused Persistent Final",
	},
	"a patch's test fails": {
		err:   generic(http.StatusUnprocessableEntity),
		holds: "Refused Persistent Final FailsPatchTest",
	},
	"pod security forbids it": {
		err:   forbidden(`violates PodSecurity "restricted:latest": privileged`),
		holds: "Refused Persistent Final",
	},
	"a webhook says what cannot be": {
		err:   forbidden("a pod cannot run as root"),
		holds: "Refused Persistent Final",
	},
	"validation names only the object": {
		err:   invalid(&metav1.StatusDetails{Name: "web"}),
		holds: "Refused Persistent Final",
	},
	"the quota is used up": {
		err:   forbidden("exceeded quota: pods, requested: pods=1, used: pods=2, limited: pods=2"),
		holds: "Refused Persistent ExceedsQuota",
	},
	"the quota is not counted yet": {
		err:   forbidden("status unknown for quota: pods, resources: pods"),
		holds: "Refused Persistent",
	},
	"the service account is missing": {
		err:   forbidden(`error looking up service account team/web: serviceaccount "web" not found`),
		holds: "Refused Persistent",
	},
	"the priority class is missing": {
		err:   forbidden("no PriorityClass with name high was found"),
		holds: "Refused Persistent",
	},
	"the runtime class is missing": {
		err:   forbidden(`pod rejected: RuntimeClass "gvisor" not found`),
		holds: "Refused Persistent",
	},
	"the role lacks the verb": {
		err:   forbidden(`User "berth" cannot patch resource "pods" in API group "" in the namespace "team"`),
		holds: "Refused Persistent",
	},
	"the token has expired": {
		err:   apierrors.NewUnauthorized("Unauthorized"),
		holds: "Refused Persistent",
	},
	"the server sheds load": {
		err: apierrors.NewTooManyRequests("try again later", 1),
	},
	"the request times out": {
		err:   generic(http.StatusRequestTimeout),
		holds: "OutcomeUnknown",
	},
	"the server times out": {
		err:   apierrors.NewTimeoutError("request did not complete within the allotted timeout", 0),
		holds: "OutcomeUnknown",
	},
	"a webhook cannot be reached": {
		err:   apierrors.NewInternalError(errors.New("failed calling webhook")),
		holds: "OutcomeUnknown",
	},
	"no answer comes": {
		err:   context.DeadlineExceeded,
		holds: "OutcomeUnknown",
	},
	"admission changes the write": {
		err:   Overruled("a webhook removed the label"),
		holds: "Final OutcomeUnknown",
	},
}

func predicatesThatHold(err error) []string {
	fails := func(name string) bool { return !predicates[name](err) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(predicates)), fails)
}

func TestWhatEachAnswerMeans(t *testing.T) {
	for name, answer := range answers {
		t.Run(name, func(t *testing.T) {
			want := slices.Sorted(strings.FieldsSeq(answer.holds))
			if got := predicatesThatHold(answer.err); !slices.Equal(got, want) {
				t.Errorf("it is %v, want %v", got, want)
			}
			if answer.err == nil {
				return
			}
			if got := predicatesThatHold(fmt.Errorf("writing: %w", answer.err)); !slices.Equal(got, want) {
				t.Errorf("wrapped, it is %v, want %v", got, want)
			}
		})
	}
}

func TestIgnoreNotFoundKeepsEveryOtherError(t *testing.T) {
	if err := IgnoreNotFound(apierrors.NewNotFound(pods, "web")); err != nil {
		t.Errorf("NotFound became %v", err)
	}
	refusal := forbidden("no")
	if err := IgnoreNotFound(refusal); !errors.Is(err, refusal) {
		t.Errorf("Forbidden became %v", err)
	}
}
