// What reads and writes do. A part of ringlock_core.

logic [31:0] scratch_q;
logic [HealthWindowsBits-1:0] windows_q;
logic [FaultCountBits-1:0] fault_count_q;
logic [FaultAddressBits-1:0] fault_address_q;
logic [1:0] fault_cause_q, write_cause, read_cause;  // Zero where nothing is wrong.
logic to_list, to_claim, to_low_limit, to_high_limit, to_round, accepted, write_fault, read_fault;

assign to_list = is_in(awaddr_i, RegList, ListWords);
assign to_claim = is_in(awaddr_i, RegClaim, ClaimWords);
assign to_low_limit = is_in(awaddr_i, RegLowLimit, LowLimitWords);
assign to_high_limit = is_in(awaddr_i, RegHighLimit, HighLimitWords);
assign to_round = to_list || to_claim || awaddr_i == RegRequest || awaddr_i == RegDoorbell;

always_comb begin
  if (awaddr_i[1:0] != '0 || wstrb_i != '1) write_cause = CausePartial;
  else if (to_round) write_cause = busy ? CauseBusy : '0;
  else if (to_low_limit || to_high_limit || awaddr_i == RegScratch) write_cause = '0;
  else write_cause = CauseNoRegister;
end

assign accepted = write && write_cause == '0;
assign write_fault = write && write_cause != '0;
assign read_fault = read && read_cause != '0;

always_ff @(posedge clk_i) begin
  if (accepted && to_list) begin
    list_firsts[awaddr_i[2+:ContenderBits]] <= wdata_i[ListFirstLsb+:ListFirstBits];
    list_ends[awaddr_i[2+:ContenderBits]]   <= wdata_i[ListEndLsb+:ListEndBits];
  end
  if (accepted && to_claim) begin
    claim_pairs[awaddr_i[2+:IndexBits-1]] <= {wdata_i[ClaimOddLsb+:ClaimOddBits], wdata_i[ClaimEvenLsb+:ClaimEvenBits]};
  end
end

always_ff @(posedge clk_i) begin
  if (!rst_ni) begin
    {scratch_q, contenders_q, claims_q, held_q, doorbell_q} <= '0;
    low_limits_q <= {Rings{32'd1}};
    high_limits_q <= '1;
  end else if (accepted) begin
    if (awaddr_i == RegScratch) scratch_q <= wdata_i;
    if (awaddr_i == RegDoorbell) doorbell_q <= wdata_i[DoorbellSequenceLsb+:DoorbellSequenceBits];
    if (awaddr_i == RegRequest) begin
      contenders_q <= wdata_i[RequestContendersLsb+:RequestContendersBits];
      claims_q <= wdata_i[RequestClaimsLsb+:RequestClaimsBits];
      held_q <= wdata_i[RequestHeldLsb+:RequestHeldBits];
    end
    for (int n = 0; n < Rings; n++) begin
      if (to_low_limit && awaddr_i[2+:RingBits] == RingBits'(n)) low_limits_q[32*n+:32] <= wdata_i;
      if (to_high_limit && awaddr_i[2+:RingBits] == RingBits'(n)) high_limits_q[32*n+:32] <= wdata_i;
    end
  end
end

always_ff @(posedge clk_i) begin
  if (!rst_ni) begin
    {windows_q, fault_count_q, fault_address_q, fault_cause_q} <= '0;
  end else begin
    if (measured) windows_q <= windows_q + 1'b1;
    fault_count_q <= fault_count_q + FaultCountBits'(write_fault) + FaultCountBits'(read_fault);
    if (write_fault) {fault_address_q, fault_cause_q} <= {awaddr_i, write_cause};
    else if (read_fault) {fault_address_q, fault_cause_q} <= {araddr_i, read_cause};
  end
end

always_comb begin
  read_data  = '0;
  read_cause = '0;
  unique case (araddr_i)
    RegId: read_data = Identity;
    RegVersion: read_data = MajorVersion << VersionMajorLsb | MinorVersion << VersionMinorLsb;
    RegSource: read_data = 32'(Source);
    RegBuild: read_data = Build;
    RegWindowCycles: read_data = CyclesPerWindow;
    RegSampleCycles: read_data = CyclesPerSample;
    RegSampled: read_data = sampled_q;
    RegScratch: read_data = scratch_q;
    RegFault: begin
      read_data[FaultAddressLsb+:FaultAddressBits] = fault_address_q;
      read_data[FaultCauseLsb+:FaultCauseBits] = fault_cause_q;
      read_data[FaultCountLsb+:FaultCountBits] = fault_count_q;
    end
    RegDoorbell: read_data[DoorbellSequenceLsb+:DoorbellSequenceBits] = doorbell_q;
    RegReply: begin
      read_data[ReplySequenceLsb+:ReplySequenceBits] = answered_q;
      read_data[ReplyOutcomeLsb+:ReplyOutcomeBits] = outcome_q;
      read_data[ReplyCyclesLsb+:ReplyCyclesBits] = cycles_q;
    end
    RegHealth: begin
      read_data[HealthPassingLsb+:HealthPassingBits] = passing;
      read_data[HealthWindowsLsb+:HealthWindowsBits] = windows_q;
    end
    RegAlarms: begin
      read_data[AlarmsFrequencyLsb+:AlarmsFrequencyBits] = frequency_alarms;
      read_data[AlarmsRepetitionLsb+:AlarmsRepetitionBits] = repetition_alarms;
      read_data[AlarmsProportionLsb+:AlarmsProportionBits] = proportion_alarms;
      read_data[AlarmsLockedLsb+:AlarmsLockedBits] = locked_alarms;
    end
    default: begin
      if (araddr_i[1:0] != '0) read_cause = CausePartial;
      else if (is_in(araddr_i, RegCount, CountWords)) read_data = counts[32*araddr_i[2+:RingBits]+:32];
      else if (is_in(araddr_i, RegTurn, TurnWords)) read_data = turns[araddr_i[2+:ContenderBits]];
      else if (is_in(araddr_i, RegSample, SampleWords)) read_data = 32'(kept[araddr_i[2+:KeptBits]]);
      else read_cause = CauseNoRegister;
    end
  endcase
end
