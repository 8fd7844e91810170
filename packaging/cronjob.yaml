# Runs `dredge maintain` every night. See docs/reference/deploy.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dredge-maintain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 10800 # an hour beyond --max-duration
      # A bad setting, work left undone or another dredge: an immediate retry would not help.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3, 4]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: dredge
              image: registry.example.com/dredge:VERSION # built from the Containerfile
              args: ["maintain", "--max-duration", "2h", "--threads", "2"]
              envFrom:
                # DUCKLAKE_DATABASE, PGPASSWORD and the AWS_* variables
                - secretRef: {name: dredge}
              env:
                - {name: TMPDIR, value: /scratch}
                - {name: HOME, value: /scratch}
              resources:
                requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
          volumes:
            - name: scratch
              emptyDir: {sizeLimit: 10Gi}
