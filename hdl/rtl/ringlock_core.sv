// The block without its rings: the register map, and the parts behind it. Resets are synchronous, as suits an FPGA.
module ringlock_core #(
    parameter logic [1:0] Source = '0,
    parameter int Build = 0,
    parameter int CyclesPerSample = 8,
    parameter int CyclesPerWindow = 8192
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic [13:0] awaddr_i,
    input  logic        awvalid_i,
    output logic        awready_o,
    input  logic [31:0] wdata_i,
    input  logic [ 3:0] wstrb_i,
    input  logic        wvalid_i,
    output logic        wready_o,
    output logic        bvalid_o,
    input  logic        bready_i,
    input  logic [13:0] araddr_i,
    input  logic        arvalid_i,
    output logic        arready_o,
    output logic [31:0] rdata_o,
    output logic        rvalid_o,
    input  logic        rready_i,

    input logic [31:0] gray_i  // Four bits from each ring.
);
  `include "registers.svh"

  localparam int RandomBits = 24;
  localparam int ContenderBits = $clog2(MaxContenders);
  localparam int IndexBits = $clog2(MaxClaims);
  localparam int RingBits = $clog2(Rings);
  localparam int KeptBits = $clog2(KeptSamples);

  // Whether an address is in a register of several words, each of which starts at a multiple of its size.
  function automatic logic is_in(input logic [AddressBits-1:0] address, base, input int words);
    // Yosys 0.23 would take a `~` before a cast as part of its size.
    is_in = (address & ~(AddressBits'(4 * words - 1))) == base;
  endfunction

  // The bus.

  logic write, read;
  logic [31:0] read_data;

  ringlock_axi axi (
      .write_o(write),
      .read_o(read),
      .read_data_i(read_data),
      .*
  );

  // The rings.

  logic [32*Rings-1:0] low_limits_q, high_limits_q, counts;
  logic [Rings-1:0] frequency_alarms, repetition_alarms, proportion_alarms, locked_alarms, passing, raw, samples;
  logic enough_rings, measured, sampled;
  logic [RandomBits-1:0] random;

  ringlock_sieve #(
      .RingCount(Rings),
      .CyclesPerSample(CyclesPerSample),
      .CyclesPerWindow(CyclesPerWindow)
  ) sieve (
      .clk_i,
      .rst_ni,
      .gray_i,
      .low_limits_i(low_limits_q),
      .high_limits_i(high_limits_q),
      .counts_o(counts),
      .frequency_alarms_o(frequency_alarms),
      .repetition_alarms_o(repetition_alarms),
      .proportion_alarms_o(proportion_alarms),
      .locked_alarms_o(locked_alarms),
      .passing_o(passing),
      .enough_o(enough_rings),
      .measured_o(measured),
      .sampled_o(sampled),
      .raw_o(raw),
      .samples_o(samples)
  );

  // The latest raw samples, for a reader that keeps up. Reading takes nothing away.
  logic [Rings-1:0] kept[KeptSamples];
  logic [31:0] sampled_q;

  always_ff @(posedge clk_i) begin
    if (sampled) kept[sampled_q[KeptBits-1:0]] <= raw;
    sampled_q <= rst_ni ? sampled_q + 32'(sampled) : '0;
  end

  ringlock_mixer #(
      .Bits (RandomBits),
      .Rings(Rings)
  ) mixer (
      .clk_i,
      .rst_ni,
      .samples_i(samples),
      .random_o (random)
  );

  // The round.

  logic [RequestContendersBits-1:0] contenders_q;
  logic [RequestClaimsBits-1:0] claims_q;
  logic [RequestHeldBits-1:0] held_q;
  logic [DoorbellSequenceBits-1:0] doorbell_q, answered_q;
  logic [ReplyCyclesBits-1:0] running_cycles_q, cycles_q;
  logic [1:0] outcome, outcome_q, result;
  logic [ContenderBits-1:0] contender, turn, rival;
  logic [IndexBits-1:0] index;
  logic busy, done, record;

  logic [ListFirstBits-1:0] list_firsts[ListWords];
  logic [ListEndBits-1:0] list_ends[ListWords];
  logic [2*ClaimEvenBits-1:0] claim_pairs[ClaimWords];
  logic [2*ClaimEvenBits-1:0] pair_q;
  logic [ClaimEvenBits-1:0] claim;
  logic [31:0] turns[TurnWords];

  assign busy  = doorbell_q != answered_q;
  assign claim = index[0] ? pair_q[ClaimEvenBits+:ClaimOddBits] : pair_q[0+:ClaimEvenBits];

  ringlock_arbiter #(
      .Contenders(MaxContenders),
      .Slots(MaxSlots),
      .Claims(MaxClaims),
      .RandomBits(RandomBits)
  ) arbiter (
      .clk_i,
      .rst_ni,
      .run_i(busy),
      .contenders_i(contenders_q),
      .claims_i(claims_q),
      .held_i(RequestClaimsBits'(held_q)),
      .done_o(done),
      .outcome_o(outcome),
      .enough_rings_i(enough_rings),
      .random_i(random),
      .contender_o(contender),
      .first_i(list_firsts[contender]),
      .end_i(list_ends[contender]),
      .index_o(index),
      .slot_i(claim[ClaimEvenBits-1:1]),
      .exclusive_i(claim[0]),
      .record_o(record),
      .turn_o(turn),
      .result_o(result),
      .rival_o(rival)
  );

  always_ff @(posedge clk_i) begin
    pair_q <= claim_pairs[index[IndexBits-1:1]];
    running_cycles_q <= busy ? running_cycles_q + 1'b1 : ReplyCyclesBits'(1);
    if (record) begin
      turns[turn] <= 32'(contender) << TurnContenderLsb | 32'(rival) << TurnRivalLsb | 32'(result) << TurnResultLsb;
    end
    if (!rst_ni) {answered_q, outcome_q, cycles_q} <= '0;
    else if (done) {answered_q, outcome_q, cycles_q} <= {doorbell_q, outcome, running_cycles_q};
  end

  `include "ringlock_access.svh"
endmodule
