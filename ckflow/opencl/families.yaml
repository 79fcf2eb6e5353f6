# Device families. The first whose pattern is found in "VENDOR NAME" applies.
# Mali models are listed in full, because their numbers do not follow the architectures.
- pattern: 'Mali-(400|450|470)\b'
  family: {architecture: Utgard, form: mobile, vector_width: 4, work_group: [4, 4]}
- pattern: 'Mali-T(60[04]|62[0248]|6[57]8|700|7[26]0|764|800|8[2368]0|864)(?!\d)'
  family: {architecture: Midgard, form: mobile, vector_width: 4, work_group: [4, 8]}
- pattern: 'Mali-(G(31|5[12]|7[126])(?!\d)|T(MI|HE|SI|DV|NO|GO)X)'
  family: {architecture: Bifrost, form: mobile, vector_width: 4, work_group: [8, 8]}
- pattern: '(Mali|Immortalis)-(G(57|68|7[78]|[3567]10|[67]15)(?!\d)|(T(TR|NA|BE|BO|OD|GR|VA|TU)|L(BE|OD|TU))X)'
  family: {architecture: Valhall, form: mobile, vector_width: 4, work_group: [16, 4]}
- pattern: '(Mali|Immortalis)[- ](G([67]20|[679]25)(?!\d)|G1-(Ultra|Premium|Pro)|[TL](TI|KR)X)'
  family: {architecture: 5th gen, form: mobile, vector_width: 4, work_group: [16, 4]}
- pattern: 'Adreno'
  family: {architecture: Adreno, form: mobile, vector_width: 4, work_group: [16, 8]}
- pattern: 'PowerVR|Imagination'
  family: {architecture: PowerVR, form: mobile, vector_width: 4, work_group: [8, 4]}
- pattern: 'VideoCore|\bV3D\b'
  family: {architecture: VideoCore, form: mobile, vector_width: 4, work_group: [4, 2]}
- pattern: 'NVIDIA|GeForce|Quadro|Tesla'
  family: {architecture: NVIDIA, form: desktop, vector_width: 4, work_group: [16, 16]}
- pattern: '\bAMD\b|Advanced Micro|Radeon|\bgfx\d'
  family: {architecture: AMD, form: desktop, vector_width: 4, work_group: [16, 16]}
- pattern: 'Intel'
  family: {architecture: Intel, form: desktop, vector_width: 4, work_group: [16, 8]}
