format: durable-memory/bundle/0
domain: default
exported_at: "2026-12-25T12:56:07Z"
exported_by: leasesoak-reference
max_label: restricted
highest_label: public
entries:
- id: e-uai5xexbgnezybdk
  path: 000001.md
  digest: cdcbb2f8383d5182f2df57684eb82213278755b8aea935c56801da97dfd8b406
  classification: public
- id: e-5f7owrb5flr25e7i
  path: 000002.md
  digest: f3ed107a5946681a158400d95dedef24d7662db4b6c239080cdbb345c0b68f6a
  classification: public
