# The block's one description. After a change, run scripts/generate-registers.
format: 1

device:
  uio_name: ringlock
  base_address: 0xa0000000
  span: 0x4000
  clock_hz: 99999001

constants:
  identity: { value: 0x524c434b, about: "`RLCK` in ASCII" }
  major_version: { value: 1, about: Changes when a driver must change }
  minor_version: { value: 1, about: Changes when something is added }
  max_contenders: { value: 64, about: Contenders in a round }
  max_slots: { value: 1024, about: Slots in a round }
  max_claims: { value: 4096, about: "Claims in a round, held ones included" }
  rings: { value: 8, about: Ring oscillators }
  shortest_ring: { value: 15, about: Stages in ring 0; each ring after it has two more }
  fastest_stage_ps: { value: 70, about: The shortest delay of a stage for which the rings' counters meet timing }
  min_rings: { value: 4, about: Rings that must pass for a round to be ordered }
  window_cycles: { value: 33554432, about: Clock cycles in a window on the board }
  sample_cycles: { value: 524288, about: Clock cycles between a ring's raw samples on the board }
  batch_samples: { value: 1024, about: Samples in a batch }
  kept_samples: { value: 256, about: Samples that `SAMPLE` keeps }
  repetition_cutoff: { value: 161, about: Equal samples in a row that fail a ring }
  proportion_cutoff: { value: 938, about: Equal samples in a batch that fail a ring }
  lock_margin: { value: 2, about: Two rings whose counts differ by no more than this are locked }

enums:
  source:
    fabric: { value: 1, about: LUT rings in an FPGA }
    rtl: { value: 2, about: The RTL with modelled rings }
    model: { value: 3, about: The register-level model }
  outcome:
    ordered: { value: 0, about: "`TURN` holds the result" }
    too_few_rings: { value: 1, about: Fewer than `min_rings` passed when the round began }
    bad_request: { value: 2, about: "`REQUEST` or a `LIST` is out of range" }
  result:
    granted: { value: 0, about: The contender took all its slots }
    lost_to_hold: { value: 1, about: Its first conflict is with a held slot }
    lost_to_rival: { value: 2, about: Its first conflict is with `rival` }
  cause:
    no_register: { value: 1, about: Nothing at that address takes that access }
    partial: { value: 2, about: "Unaligned, or not all four bytes" }
    busy: { value: 3, about: A round's input was written while it ran }

# A field is [lowest bit, width, meaning].
registers:
  id: { offset: 0x000, access: read, about: Always `identity` }
  version:
    offset: 0x004
    access: read
    about: The version of this map
    fields:
      minor: [0, 16, "`minor_version`"]
      major: [16, 16, "`major_version`"]
  source: { offset: 0x008, access: read, about: "What answers: a `source`" }
  build: { offset: 0x00c, access: read, about: "When the bitstream was built, in Unix seconds; 0 in simulation" }
  window_cycles: { offset: 0x010, access: read, about: Clock cycles in a window }
  scratch: { offset: 0x014, access: read-write, about: Keeps what was written; for testing the bus }
  fault:
    offset: 0x018
    access: read
    about: Accesses that were answered but not carried out
    fields:
      address: [0, 14, The last one's offset]
      cause: [14, 2, The last one's `cause`]
      count: [16, 16, "How many since reset, wrapping"]
  sample_cycles: { offset: 0x01c, access: read, about: Clock cycles between raw samples. Since version 1.1 }
  request:
    offset: 0x020
    access: write
    about: The size of the next round
    fields:
      claims: [0, 13, "Entries in `CLAIM`, held ones included"]
      held: [13, 11, How many of the first entries are held]
      contenders: [24, 7, Entries in `LIST`; at least 1]
  doorbell:
    offset: 0x024
    access: read-write
    about: A round runs while this differs from the sequence in `REPLY`
    fields:
      sequence: [0, 8, The round's number]
  reply:
    offset: 0x028
    access: read
    about: The last finished round
    fields:
      sequence: [0, 8, Its number]
      outcome: [8, 2, Its `outcome`]
      cycles: [10, 22, The clock cycles that it took]
  health:
    offset: 0x030
    access: read
    about: The sieve
    fields:
      passing: [0, 8, A bit for each ring that has no alarm]
      windows: [8, 24, "Windows finished since reset, wrapping"]
  alarms:
    offset: 0x034
    access: read
    about: Why rings are left out; a bit for each ring
    fields:
      frequency: [0, 8, Its count is outside its limits]
      repetition: [8, 8, It failed the repetition test]
      proportion: [16, 8, It failed the proportion test]
      locked: [24, 8, Its count matches another ring's]
  sampled: { offset: 0x038, access: read, about: "Raw samples taken since reset, wrapping. Since version 1.1" }
  count: { offset: 0x100, words: 8, access: read, about: Each ring's periods in the last window }
  low_limit: { offset: 0x120, words: 8, access: write, about: Each ring's lowest passing count; 1 after reset }
  high_limit: { offset: 0x140, words: 8, access: write, about: Each ring's highest passing count; all ones after reset }
  list:
    offset: 0x400
    words: 64
    access: write
    about: Where each contender's entries are in `CLAIM`
    fields:
      first: [0, 13, Its first entry]
      end: [16, 13, One past its last]
  turn:
    offset: 0x800
    words: 64
    access: read
    about: The round's turns, first turn first
    fields:
      contender: [0, 6, Whose turn it was]
      rival: [8, 6, "The contender that it lost to, else 0"]
      result: [16, 2, Its `result`]
  sample:
    offset: 0xc00
    words: 256
    access: read
    about: The latest raw samples. Sample n, counted from 0, is in word n mod 256. Since version 1.1
    fields:
      rings: [0, 8, "A bit for each ring, whether or not it passes"]
  claim:
    offset: 0x2000
    words: 2048
    access: write
    about: Two entries a word. An entry is twice the slot, plus 1 if the claim is exclusive
    fields:
      even: [0, 11, Entry 2n]
      odd: [16, 11, Entry 2n + 1]
