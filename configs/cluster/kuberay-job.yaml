# One search as a KubeRay job, on GPU pods that an autoscaler adds. It has not been run; see docs/cluster.md.
# It needs an image with Tunewright installed and the search in /project, and a volume claim for the run:
#   kubectl create secret generic ray-token --from-literal=auth_token="$(openssl rand -hex 32)"
#   kubectl apply -f configs/cluster/kuberay-job.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tunewright
spec:
  # A second attempt goes on with the run of the first.
  entrypoint: >-
    sh -c 'if [ -f /runs/search/ledger.sqlite ]; then exec tunewright resume /runs/search;
    else exec tunewright run /project/search.yaml --out /runs/search --set resources.gpus=1; fi'
  backoffLimit: 2
  submissionMode: SidecarMode
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions:
      env: &environment
        - {name: RAY_AUTH_MODE, value: token}
        - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: ray-token, key: auth_token}}}
        - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
    authOptions: {mode: token, secretName: ray-token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: &image YOUR-REGISTRY/tunewright:latest
              env: *environment
              resources:
                limits: {cpu: 2, memory: 8Gi}
              volumeMounts: [{name: runs, mountPath: /runs}]
          volumes: [{name: runs, persistentVolumeClaim: {claimName: tunewright-runs}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *environment
                resources:
                  limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
