name: anykube
description: Start a Kubernetes cluster without a node image. It takes the inputs of helm/kind-action.
branding: {icon: layers, color: green}

inputs:
  cluster_name:
    description: The cluster's name. Its context is kind-NAME.
    default: chart-testing
  config:
    description: The path of a kind or anykube cluster config.
  node_image:
    description: A node image such as kindest/node:v1.34.3, whose tag picks the version of Kubernetes.
  kubeconfig:
    description: The kubeconfig to write, if not kubectl's default.
  kubectl_version:
    description: The version of kubectl to put on PATH, if not the cluster's.
  install_only:
    description: If true, put anykube, the shims and kubectl on PATH, and start no cluster.
    default: "false"
  wait:
    description: Always met, since the action waits until the cluster is usable.
    default: 60s
  verbosity:
    description: Above 0, the cluster's programs and their sources are listed.
    default: "0"
  version:
    description: Has no effect, and gets a warning. The action's ref picks the version of anykube.
  ignore_failed_clean:
    description: Has no effect, and gets a warning. The action does not delete the cluster.
  registry:
    description: Refused if true. Publish a registry's port on the runner, and name it in the config's hostPorts.
  registry_image:
    description: Has no effect, and gets a warning.
  registry_name:
    description: Has no effect, and gets a warning.
  registry_port:
    description: Has no effect, and gets a warning.
  registry_enable_delete:
    description: Has no effect, and gets a warning.
  cloud_provider:
    description: Refused if true. cloud-provider-kind needs nodes that are Docker containers.

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/run.sh" install
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_NODE_IMAGE: ${{ inputs.node_image }}
        INPUT_KUBECONFIG: ${{ inputs.kubeconfig }}
        INPUT_KUBECTL_VERSION: ${{ inputs.kubectl_version }}
        INPUT_INSTALL_ONLY: ${{ inputs.install_only }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_IGNORE_FAILED_CLEAN: ${{ inputs.ignore_failed_clean }}
        INPUT_REGISTRY: ${{ inputs.registry }}
        INPUT_REGISTRY_IMAGE: ${{ inputs.registry_image }}
        INPUT_REGISTRY_NAME: ${{ inputs.registry_name }}
        INPUT_REGISTRY_PORT: ${{ inputs.registry_port }}
        INPUT_REGISTRY_ENABLE_DELETE: ${{ inputs.registry_enable_delete }}
        INPUT_CLOUD_PROVIDER: ${{ inputs.cloud_provider }}
    # The variable is set from the action's second use in a job on, and by those who keep a cache of their own.
    - if: env.ANYKUBE_CACHE == ''
      uses: actions/cache@v4
      with:
        # Not the indexes of the sources, which are large and go out of date within an hour.
        path: ${{ runner.temp }}/anykube/cache/packages
        key: anykube-${{ runner.arch }}-${{ github.job }}-${{ strategy.job-index }}-${{ steps.install.outputs.key }}-${{ hashFiles(inputs.config) }}
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/run.sh" start
      env:
        INPUT_CLUSTER_NAME: ${{ inputs.cluster_name }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_NODE_IMAGE: ${{ inputs.node_image }}
        INPUT_KUBECONFIG: ${{ inputs.kubeconfig }}
        INPUT_KUBECTL_VERSION: ${{ inputs.kubectl_version }}
        INPUT_INSTALL_ONLY: ${{ inputs.install_only }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_VERBOSITY: ${{ inputs.verbosity }}
