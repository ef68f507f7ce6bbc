// Runs one round. Each contender in turn is checked against the slots taken so far, and takes all of its own or
// none. A round first clears every slot that it names, so nothing carries over and the table needs no reset.
module ringlock_arbiter #(
    parameter int Contenders = 64,
    parameter int Slots = 1024,
    parameter int Claims = 4096,
    parameter int RandomBits = 24,
    localparam int ContenderBits = $clog2(Contenders),
    localparam int SlotBits = $clog2(Slots),
    localparam int IndexBits = $clog2(Claims)
) (
    input logic clk_i,
    input logic rst_ni,

    // The request, the lists and the claims hold still from `run_i` until `done_o`.
    input  logic                   run_i,
    input  logic [ContenderBits:0] contenders_i,
    input  logic [    IndexBits:0] claims_i,
    input  logic [    IndexBits:0] held_i,
    output logic                   done_o,
    output logic [            1:0] outcome_o,

    input logic                  enough_rings_i,
    input logic [RandomBits-1:0] random_i,

    // The list of `contender_o`, in the same cycle.
    output logic [ContenderBits-1:0] contender_o,
    input  logic [      IndexBits:0] first_i,
    input  logic [      IndexBits:0] end_i,

    // The claim at `index_o`, a cycle later.
    output logic [IndexBits-1:0] index_o,
    input  logic [ SlotBits-1:0] slot_i,
    input  logic                 exclusive_i,

    // The end of the turn of `contender_o`.
    output logic                     record_o,
    output logic [ContenderBits-1:0] turn_o,
    output logic [              1:0] result_o,
    output logic [ContenderBits-1:0] rival_o
);
  `include "registers.svh"

  // Fetch, Look and Act walk over entries; the pass says what Act does with each.
  typedef enum logic [3:0] {Idle, Fetch, Look, Act, Pick, Draw, Open, Record, Done} state_e;
  typedef enum logic [1:0] {Clear, Hold, Check, Take} pass_e;

  typedef struct packed {
    logic taken;
    logic exclusive;
    logic by_hold;
    logic [ContenderBits-1:0] taker;  // The first, where a slot is shared.
  } slot_t;

  state_e state_q;
  pass_e  pass_q;
  logic [IndexBits:0] index_q, end_q;
  logic [ContenderBits+2:0] slots[Slots];  // Of slot_t.
  slot_t found_q, updated;
  logic bad_request, conflict, idle, draw, all_drawn;

  assign bad_request = contenders_i == '0 || 32'(contenders_i) > Contenders ||
                       32'(claims_i) > Claims || held_i > claims_i;
  assign conflict = found_q.taken && (found_q.exclusive || exclusive_i);
  assign index_o = index_q[IndexBits-1:0];
  assign idle = state_q == Idle;
  assign draw = state_q == Draw;
  assign record_o = state_q == Record;
  assign done_o = state_q == Done;

  ringlock_shuffle #(
      .Contenders(Contenders),
      .RandomBits(RandomBits)
  ) shuffle (
      .clk_i,
      .start_i(idle),
      .contenders_i,
      .random_i,
      .draw_i(draw),
      .contender_o,
      .empty_o(all_drawn)
  );

  always_comb begin
    updated.taken = pass_q != Clear;
    updated.exclusive = pass_q != Clear && (found_q.exclusive || exclusive_i);
    updated.by_hold = found_q.taken ? found_q.by_hold : pass_q == Hold;
    updated.taker = found_q.taken ? found_q.taker : contender_o;
  end

  always_ff @(posedge clk_i) begin
    if (state_q == Act && pass_q != Check) slots[slot_i] <= updated;
    found_q <= slots[slot_i];
  end

  always_ff @(posedge clk_i) begin
    unique case (state_q)
      Idle: begin
        pass_q <= Clear;
        index_q <= '0;
        end_q <= claims_i;
        turn_o <= '0;
        outcome_o <= bad_request ? OutcomeBadRequest : enough_rings_i ? OutcomeOrdered : OutcomeTooFewRings;
        if (run_i) state_q <= bad_request || !enough_rings_i ? Done : Fetch;
      end

      Fetch: begin
        if (index_q != end_q) begin
          state_q <= Look;
        end else if (pass_q == Clear) begin
          pass_q  <= Hold;
          index_q <= '0;
          end_q   <= held_i;
        end else if (pass_q == Check) begin
          pass_q  <= Take;
          index_q <= first_i;
        end else begin
          state_q <= pass_q == Hold ? Pick : Record;
        end
      end

      Look: state_q <= Act;

      Act: begin
        if (pass_q == Check && conflict) begin
          result_o <= found_q.by_hold ? ResultLostToHold : ResultLostToRival;
          rival_o  <= found_q.by_hold ? '0 : found_q.taker;
          state_q  <= Record;
        end else begin
          index_q <= index_q + 1'b1;
          state_q <= Fetch;
        end
      end

      Pick: state_q <= Draw;

      Draw: state_q <= Open;

      Open: begin
        pass_q <= Check;
        index_q <= first_i;
        end_q <= end_i;
        result_o <= ResultGranted;
        rival_o <= '0;
        if (first_i <= end_i && end_i <= claims_i) begin
          state_q <= Fetch;
        end else begin
          outcome_o <= OutcomeBadRequest;
          state_q   <= Done;
        end
      end

      Record: begin
        turn_o  <= turn_o + 1'b1;
        state_q <= all_drawn ? Done : Pick;
      end

      default: state_q <= Idle;
    endcase
    if (!rst_ni) state_q <= Idle;
  end

`ifdef EXCLUSION
  `include "exclusion_properties.svh"
`elsif GRANT
  `include "grant_properties.svh"
`endif
endmodule
