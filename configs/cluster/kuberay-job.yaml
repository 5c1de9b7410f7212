# One search as a KubeRay job, on GPU pods that an autoscaler adds. It has not run on Kubernetes; see docs/guides/cluster.md.
# It needs KubeRay 1.6 or later, an image with Tunewright and the search in /project, and a volume claim.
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
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: &image YOUR-REGISTRY/tunewright:latest
              env: [{name: RAY_USAGE_STATS_ENABLED, value: "0"}]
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
                resources:
                  limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
