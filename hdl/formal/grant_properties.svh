// A contender with no conflict is granted. A part of ringlock_arbiter when GRANT is defined. It takes three steps:
// every round ends, every contender in it has a turn, and a turn is lost only to a real claim.

logic f_started = 1'b0;
logic f_running, f_walking, f_in_turn;
logic [IndexBits-1:0] f_index_q;
logic [SlotBits-1:0] f_slot_q;
logic [ContenderBits-1:0] f_turn_q;
logic [2*IndexBits+1:0] f_list_q;

assign f_running = f_started && state_q != Idle && state_q != Done;
assign f_walking = state_q == Fetch || state_q == Look || state_q == Act;
assign f_in_turn = pass_q == Check || pass_q == Take;

// Inside the shuffle. Yosys connects these by name when it flattens.
(* hierconn *) wire [ContenderBits:0] \shuffle.remaining_q ;
(* hierconn *) wire [ContenderBits-1:0] \shuffle.pick_q ;
(* hierconn *) wire [ContenderBits-1:0] \shuffle.f_place ;
(* hierconn *) wire [ContenderBits-1:0] \shuffle.f_at_place ;

// The solver picks a request, and any entry of any slot. The memories give back what the host wrote.
(* anyconst *) logic [ContenderBits:0] f_contenders;
(* anyconst *) logic [IndexBits:0] f_claims, f_held, f_entry;
(* anyconst *) logic [SlotBits-1:0] f_slot;
(* anyconst *) logic f_exclusive;

always_ff @(posedge clk_i) begin
  f_started <= 1'b1;
  f_index_q <= index_o;
  {f_slot_q, f_turn_q, f_list_q} <= {slot_i, contender_o, first_i, end_i};
end

always_comb begin
  if (!f_started) assume (!rst_ni);
  if (state_q == Act) assume (slot_i == f_slot_q);
  if (contender_o == f_turn_q) assume ({first_i, end_i} == f_list_q);
  assume (contenders_i == f_contenders && claims_i == f_claims && held_i == f_held);
  if (f_index_q == f_entry) assume (slot_i == f_slot && exclusive_i == f_exclusive);
end

// 1. Every round ends: this number falls on every clock.

logic [2:0] f_stage;
logic [IndexBits+2:0] f_steps;
logic [ContenderBits+IndexBits+6:0] f_left;

always_comb begin
  f_steps = f_walking ? {end_q - index_q, state_q == Fetch, state_q == Look} : '0;
  if (f_walking) f_stage = pass_q == Clear ? 7 : pass_q == Hold ? 6 : pass_q == Check ? 4 : 3;
  else f_stage = state_q == Open ? 5 : state_q == Record ? 2 : state_q == Pick ? 1 : 0;
end

assign f_left = {\shuffle.remaining_q , f_stage, f_steps};

always_ff @(posedge clk_i) begin
  if (f_started && $past(rst_ni)) begin
    if ($past(state_q == Idle && run_i)) a_round_starts : assert (state_q != Idle);
    if ($past(f_running)) a_round_ends : assert (done_o || f_running && f_left < $past(f_left));
    // Only a request or a list that is out of range, or a lack of rings, ends it early.
    if ($past(state_q == Idle) && done_o) begin
      a_sound_request_runs : assert (!$past(enough_rings_i) || f_contenders == 0 || f_contenders > Contenders ||
                                     f_claims > Claims || f_held > f_claims);
    end
    if ($past(f_running) && outcome_o != OutcomeOrdered) begin
      a_sound_list_runs : assert ($past(first_i > end_i || end_i > f_claims));
    end
  end
end

// 2. Every contender has a turn, and as there are no more turns than contenders, only one.

(* anyconst *) logic [ContenderBits-1:0] f_contender;
logic f_drawn_q, f_recorded_q;
logic [ContenderBits:0] f_turns_q;
logic [ContenderBits-1:0] f_place_q;  // Where it waits in the shuffle's pool.

assign \shuffle.f_place = f_place_q;

always_ff @(posedge clk_i) begin
  if (state_q == Idle) begin
    {f_drawn_q, f_recorded_q, f_turns_q} <= '0;
    f_place_q <= f_contender;
  end else if (state_q == Draw) begin
    if (f_place_q == \shuffle.pick_q ) f_drawn_q <= 1'b1;
    else if (f_place_q == \shuffle.remaining_q - 1) f_place_q <= \shuffle.pick_q ;
  end else if (record_o) begin
    f_turns_q <= f_turns_q + 1'b1;
    if (contender_o == f_contender) f_recorded_q <= 1'b1;
  end
end

always_comb begin
  if (f_started && record_o) turns_are_numbered : assert (turn_o == f_turns_q);
  if (f_started && done_o && outcome_o == OutcomeOrdered) begin
    all_have_a_turn : assert (f_turns_q == f_contenders && (f_recorded_q || f_contender >= f_contenders));
  end
end

// 3. A turn is lost only at an entry of the contender's own, to a hold or an earlier grant that conflicts with it.

// Who has claimed the slot in this round, kept apart from the arbiter's table.
logic f_taken_q, f_taken_exclusive_q, f_by_hold_q;
logic [ContenderBits-1:0] f_taker_q;
logic f_claiming;

assign f_claiming = state_q == Act && (pass_q == Hold || pass_q == Take);

always_ff @(posedge clk_i) begin
  if (state_q == Idle) begin
    {f_taken_q, f_taken_exclusive_q} <= '0;
  end else if (f_claiming && slot_i == f_slot) begin
    f_taken_q <= 1'b1;
    if (exclusive_i) f_taken_exclusive_q <= 1'b1;
    if (!f_taken_q) {f_by_hold_q, f_taker_q} <= {pass_q == Hold, contender_o};
  end
end

always_comb begin
  if (f_running) begin
    if (f_claiming && pass_q == Hold) only_holds_are_held : assert (index_q < f_held);
    if (f_claiming && pass_q == Take) only_its_own_are_taken : assert (first_i <= index_q && index_q < end_i);
    if (record_o && pass_q == Take) only_the_granted_take : assert (result_o == ResultGranted);
    if (record_o && result_o != ResultGranted) begin
      lost_at_its_own_entry : assert (first_i <= index_q && index_q < end_i);
      if (index_q == f_entry) begin
        lost_only_to_a_conflict : assert (f_taken_q && (f_taken_exclusive_q || f_exclusive));
        lost_to_the_first_taker : assert (f_by_hold_q ? result_o == ResultLostToHold :
                                          result_o == ResultLostToRival && rival_o == f_taker_q);
      end
    end
    granted_beside_a_shared_hold : cover (f_claiming && pass_q == Take && index_q == f_entry && f_taken_q && f_by_hold_q);
    lost_at_the_entry : cover (record_o && result_o != ResultGranted && index_q == f_entry);
  end
  if (f_started) two_have_had_turns : cover (done_o && outcome_o == OutcomeOrdered && f_turns_q == 2);
end

`ifdef INDUCTION
// Why it holds: these carry the properties from each cycle to the next.
slot_t f_table;
logic f_dealt;

assign f_table = slots[f_slot];
assign f_dealt = state_q == Open || record_o || f_walking && f_in_turn;

always_comb begin
  if (f_started) assert (state_q <= Done);
  if (f_running) begin
    assert (outcome_o == OutcomeOrdered && !bad_request);
    if (!f_walking) assert (pass_q != Clear);
    if (f_walking) begin
      assert (end_q == (pass_q == Clear ? f_claims : pass_q == Hold ? f_held : end_i));
      assert (state_q == Fetch ? index_q <= end_q : index_q < end_q);
      if (f_in_turn) assert (first_i <= index_q && result_o == ResultGranted);
      else assert (f_turns_q == 0);
    end
    if (f_dealt && state_q != Open) assert (end_i <= f_claims);

    assert (8'(f_turns_q) + \shuffle.remaining_q + f_dealt == f_contenders && turn_o == f_turns_q);
    if (!f_dealt) assert (\shuffle.remaining_q != 0);
    if (state_q == Draw) assert (\shuffle.pick_q < \shuffle.remaining_q );
    if (f_contender < f_contenders) begin
      if (f_drawn_q) assert (f_recorded_q || f_dealt && contender_o == f_contender);
      else assert (f_place_q < \shuffle.remaining_q && \shuffle.f_at_place == f_contender);
    end

    if (pass_q == Clear) assert (!f_taken_q);
    assert (f_taken_q || !f_taken_exclusive_q);
    if (f_entry < (pass_q == Clear ? index_q : f_claims)) begin
      assert (f_table.taken == f_taken_q && f_table.exclusive == f_taken_exclusive_q);
      if (f_taken_q) assert (f_table.by_hold == f_by_hold_q && f_table.taker == f_taker_q);
    end
  end
end
`endif
