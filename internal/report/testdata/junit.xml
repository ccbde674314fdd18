<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="leasesoak smoke" tests="12" failures="2" errors="1" time="8.000">
  <testsuite name="leasesoak smoke" tests="12" failures="2" errors="1" time="8.000" skipped="2">
    <testcase classname="leasesoak" name="verdict">
      <failure message="exclusive was violated 2 times; threshold undecided: reclaim.p99.9 &lt; 2s (too few samples: 412 of the 1000 needed)"></failure>
    </testcase>
    <testcase classname="leasesoak.invariants" name="exclusive">
      <failure message="2 violations">exclusive, task c1.t42 (the target&#39;s T-977)&#xA;  c1.a9 was granted the task by 3.112s, while c1.a17&#39;s lease must have lasted until 3.500s.&#xA;  start    end  sent (UTC)    agent   call        outcome  detail&#xA;  2.100  2.102  10:00:02.100  c1.a17  claim_next  ok       lease 1s, token 7, request 118, replica&#xA;                                                           east&#xA;  2.500  2.503  10:00:02.500  c1.a17  heartbeat   ok       lease 1s, token 7&#xA;  3.110  3.112  10:00:03.110  c1.a9   claim_next  ok       lease 1s, token 8, status claimed&#xA;  leasesoak check finds the same in witnesses/exclusive-1.jsonl, in the run folder.&#xA;</failure>
    </testcase>
    <testcase classname="leasesoak.invariants" name="honoured">
      <system-out>tested 7,311 times; 3 undecided</system-out>
    </testcase>
    <testcase classname="leasesoak.invariants" name="expires">
      <system-out>tested 212 times; 9 undecided</system-out>
    </testcase>
    <testcase classname="leasesoak.invariants" name="fenced">
      <system-out>tested 180 times; 0 undecided</system-out>
    </testcase>
    <testcase classname="leasesoak.invariants" name="reclaimable">
      <system-out>tested 644 times; 0 undecided</system-out>
    </testcase>
    <testcase classname="leasesoak.invariants" name="final">
      <system-out>tested 97 times; 0 undecided</system-out>
    </testcase>
    <testcase classname="leasesoak.invariants" name="conserved">
      <system-out>tested 3,900 times; 0 undecided</system-out>
    </testcase>
    <testcase classname="leasesoak.invariants" name="monotonic">
      <skipped message="not applicable: the fabric has no fencing tokens"></skipped>
    </testcase>
    <testcase classname="leasesoak.invariants" name="truthful">
      <skipped message="not tested"></skipped>
    </testcase>
    <testcase classname="leasesoak.thresholds" name="claim_next.p99 &lt; 50ms">
      <system-out>3.75ms</system-out>
    </testcase>
    <testcase classname="leasesoak.thresholds" name="reclaim.p99.9 &lt; 2s">
      <error message="inconclusive: too few samples: 412 of the 1000 needed"></error>
    </testcase>
  </testsuite>
</testsuites>
