package revision

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Decoder decodes each version of one owner's revisions once. The zero value is ready to use.
type Decoder struct {
	decoded map[types.UID]*Revision
}

// History also returns the revisions that it had to decode.
func (d *Decoder) History(objects []*appsv1.ControllerRevision) (history History, fresh []*Revision) {
	decoded := make(map[types.UID]*Revision, len(objects))
	for _, object := range objects {
		r := d.decoded[object.UID]
		if r == nil || r.ResourceVersion != object.ResourceVersion {
			r = Decode(object)
			fresh = append(fresh, r)
		}
		decoded[object.UID] = r
		history = append(history, r)
	}
	d.decoded = decoded
	return NewHistory(history...), fresh
}
