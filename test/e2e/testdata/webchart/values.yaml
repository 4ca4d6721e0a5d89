image: web:v1
type: InPlaceIfPossible
nodeName: ""
progressDeadlineSeconds: null
