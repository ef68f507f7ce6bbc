// No slot is granted to two conflicting contenders, or against a hold. A part of ringlock_arbiter when EXCLUSION is
// defined.
//
// The solver picks any two contenders, any entry in the list of each, and any slot that both entries name, at
// least one of them exclusively. It may also pick a held entry that conflicts with the first contender's. All other
// entries and the order are free.

(* anyconst *) logic [SlotBits-1:0] f_slot;
(* anyconst *) logic [ContenderBits-1:0] f_first, f_second;
(* anyconst *) logic [1:0] f_exclusive;
(* anyconst *) logic f_held, f_held_exclusive;
(* anyconst *) logic [IndexBits:0] f_held_entry, f_held_count;

logic f_started = 1'b0;
logic [1:0] f_granted;
logic [IndexBits-1:0] f_index_q;
logic [SlotBits-1:0] f_slot_q;
logic f_walking, f_lost_to_first;
slot_t f_table;

assign f_walking = state_q == Fetch || state_q == Look || state_q == Act;
assign f_lost_to_first = result_o == ResultLostToRival && rival_o == f_first;
assign f_table = slots[f_slot];

always_ff @(posedge clk_i) begin
  f_started <= 1'b1;
  f_index_q <= index_o;
  f_slot_q  <= slot_i;
end

always_comb begin
  if (!f_started) assume (!rst_ni);
  assume (f_first != f_second);
  assume (f_exclusive != '0);
  // Look and Act read the same entry.
  if (state_q == Act) assume (slot_i == f_slot_q);
  if (f_held) begin
    assume (held_i == f_held_count && f_held_entry < f_held_count && f_held_count <= Claims);
    assume (f_held_exclusive || f_exclusive[0]);
    if (f_index_q == f_held_entry) assume (slot_i == f_slot && exclusive_i == f_held_exclusive);
  end

  if (f_started) begin
    never_both : assert (f_granted != 2'b11);
    never_against_a_hold : assert (!(f_held && f_granted[0]));
    one_loses_to_the_other : cover (f_granted[0] && record_o && contender_o == f_second && f_lost_to_first);
    round_ends_with_a_hold : cover (f_held && done_o && turn_o == 2 && result_o == ResultLostToHold);
  end
end

for (genvar n = 0; n < 2; n++) begin : f_party
  (* anyconst *) logic [IndexBits:0] first, entry, last;
  logic has_turn, granted_q, in_table;

  assign has_turn = contender_o == (n == 0 ? f_first : f_second);
  assign in_table = f_table.taken && (f_table.exclusive || !f_exclusive[n]);
  assign f_granted[n] = granted_q;

  always_ff @(posedge clk_i) begin
    if (!rst_ni || state_q == Idle) granted_q <= 1'b0;
    else if (record_o && has_turn && result_o == ResultGranted) granted_q <= 1'b1;
  end

  // The memories around the arbiter give back what the host wrote.
  always_comb begin
    assume (first <= entry && entry < last && last <= Claims);
    if (has_turn) assume (first_i == first && end_i == last);
    if (f_index_q == entry) assume (slot_i == f_slot && exclusive_i == f_exclusive[n]);
  end

`ifdef INDUCTION
  // Why it holds: these carry the properties from each cycle to the next.
  logic blocked;
  assign blocked = f_granted[1-n] || (n == 0 && f_held);

  always_comb begin
    if (f_started && state_q != Idle) begin
      if (granted_q) assert (in_table && pass_q != Clear);
      if (has_turn && f_walking && (pass_q == Check || pass_q == Take)) begin
        assert (end_q == last && index_q + (state_q != Fetch) <= last);
        if (pass_q == Take || index_q > entry) assert (!blocked);
        if (pass_q == Take && index_q > entry) assert (in_table);
      end
      if (has_turn && record_o && result_o == ResultGranted) assert (in_table && !blocked);
      if (record_o || state_q == Pick || state_q == Draw || state_q == Open) assert (pass_q != Clear);
    end
  end
`endif
end

`ifdef INDUCTION
// A hold is in the table from its own entry to the end of the round.
always_comb begin
  if (f_started && f_held && state_q != Idle && state_q != Done && pass_q != Clear) begin
    if (f_walking && pass_q == Hold) assert (end_q == f_held_count && index_q + (state_q != Fetch) <= end_q);
    if (!f_walking || pass_q != Hold || index_q > f_held_entry) begin
      assert (f_table.taken && (f_table.exclusive || !f_held_exclusive));
    end
  end
end
`endif
