// An ordinary e2e-framework suite. It knows nothing of anykube, and runs the first `kind` on PATH.
package e2e

import (
	"context"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/e2e-framework/klient/wait"
	"sigs.k8s.io/e2e-framework/klient/wait/conditions"
	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/envfuncs"
	"sigs.k8s.io/e2e-framework/pkg/features"
	"sigs.k8s.io/e2e-framework/third_party/kind"
)

const (
	clusterName = "from-go"
	image       = "loaded:dev"
)

var suite = env.New()

func TestMain(m *testing.M) {
	suite.Setup(
		envfuncs.CreateClusterWithOpts(kind.NewProvider(), clusterName, kind.WithImage(os.Getenv("NODE_IMAGE"))),
		envfuncs.LoadImageArchiveToCluster(clusterName, os.Getenv("IMAGE_ARCHIVE")),
	)
	suite.Finish(
		envfuncs.ExportClusterLogs(clusterName, os.Getenv("LOGS")),
		envfuncs.DestroyCluster(clusterName),
	)
	os.Exit(suite.Run(m))
}

func TestALoadedImageRuns(t *testing.T) {
	suite.Test(t, features.New("pod").Assess("succeeds", runPod).Feature())
}

func runPod(ctx context.Context, t *testing.T, config *envconf.Config) context.Context {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "loaded", Namespace: "default"},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: image}},
		},
	}
	resources := config.Client().Resources()
	if err := resources.Create(ctx, pod); err != nil {
		t.Fatal(err)
	}
	if err := wait.For(conditions.New(resources).PodPhaseMatch(pod, corev1.PodSucceeded)); err != nil {
		t.Fatal(err)
	}
	return ctx
}
