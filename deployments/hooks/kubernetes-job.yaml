# A training Job that reports its trial whether or not it succeeds, and keeps its own exit code.
apiVersion: batch/v1
kind: Job
metadata:
  name: gsm8k-trial29
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: your-trainer-with-rlverdict
          command:
            - sh
            - -c
            - |
              python train.py --out "$TRIAL" & trainer=$!
              trap 'kill -TERM "$trainer"; interrupted=1' TERM INT  # so that it can save a checkpoint
              while interrupted=; wait "$trainer"; status=$?; [ -n "$interrupted" ]; do :; done
              rlverdict notify "$TRIAL"
              exit $status
          env:
            - {name: TRIAL, value: "s3://runs/gsm8k/trial29"}
            - {name: PREFECT_API_URL, value: "http://prefect-server:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: prefect, key: auth-string}
