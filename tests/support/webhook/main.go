// An admission webhook that labels each pod, and a scheduler extender that takes its time to allow every node.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"time"
)

func admit(w http.ResponseWriter, r *http.Request) {
	var review struct{ Request struct{ UID string } }
	json.NewDecoder(r.Body).Decode(&review)
	patch := []byte(`[{"op": "add", "path": "/metadata/labels/admitted", "value": "yes"}]`)
	json.NewEncoder(w).Encode(map[string]any{
		"apiVersion": "admission.k8s.io/v1",
		"kind":       "AdmissionReview",
		"response":   map[string]any{"uid": review.Request.UID, "allowed": true, "patchType": "JSONPatch", "patch": patch},
	})
}

func filter(w http.ResponseWriter, r *http.Request) {
	var nodes struct{ NodeNames []string }
	json.NewDecoder(r.Body).Decode(&nodes)
	time.Sleep(20 * time.Millisecond)
	json.NewEncoder(w).Encode(nodes)
}

func main() {
	http.HandleFunc("/admit", admit)
	http.HandleFunc("/filter", filter)
	go func() { log.Fatal(http.ListenAndServe(":8080", nil)) }()
	log.Fatal(http.ListenAndServeTLS(":8443", "/tls/crt", "/tls/key", nil))
}
