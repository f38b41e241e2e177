"""kind's patches are written against kubeadm's documents. We run no kubeadm, so we do what they ask ourselves."""
