<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="rlverdict" tests="5" failures="0" errors="0" skipped="4">
  <testsuite name="simulated/trial" tests="5" failures="0" errors="0" skipped="4">
    <testcase classname="rlverdict.versions" name="versions" />
    <testcase classname="rlverdict.witness" name="witness">
      <skipped message="Needs witness events in events/. In miles: MILES_EXPERIMENTAL_FT_TRAINER=1, --enable-witness and --save-debug-event-data. In any other PyTorch trainer: rlverdict.record.">Needs witness events in events/. In miles: MILES_EXPERIMENTAL_FT_TRAINER=1, --enable-witness and --save-debug-event-data. In any other PyTorch trainer: rlverdict.record.</skipped>
    </testcase>
    <testcase classname="rlverdict.weights" name="weights">
      <skipped message="Needs checksums from two replicas, or from the engines, in events/. In miles: --save-local-weight-checksum and --save-inference-engine-weight-checksum. Elsewhere: rlverdict.record.">Needs checksums from two replicas, or from the engines, in events/. In miles: --save-local-weight-checksum and --save-inference-engine-weight-checksum. Elsewhere: rlverdict.record.</skipped>
    </testcase>
    <testcase classname="rlverdict.metrics" name="metrics">
      <skipped message="Needs a loss, a gradient norm, a bound or a baseline. Metrics are read from the event log, TensorBoard, metrics.jsonl (verl: trainer.logger=[file]), CSV, W&amp;B history and trainer_state.json.">Needs a loss, a gradient norm, a bound or a baseline. Metrics are read from the event log, TensorBoard, metrics.jsonl (verl: trainer.logger=[file]), CSV, W&amp;B history and trainer_state.json.</skipped>
    </testcase>
    <testcase classname="rlverdict.health" name="health">
      <skipped message="Needs a gradient norm, a mean reward, a trainer-against-engine gap metric or a planned number of steps. [metrics.rename] can give your own names for these the usual ones.">Needs a gradient norm, a mean reward, a trainer-against-engine gap metric or a planned number of steps. [metrics.rename] can give your own names for these the usual ones.</skipped>
    </testcase>
  </testsuite>
</testsuites>
