// Generated from hdl/registers.yaml by scripts/generate-registers. Do not edit.
// verilator lint_off UNUSEDPARAM
localparam int AddressBits = 14;
localparam int Identity = 1380729675;
localparam int MajorVersion = 1;
localparam int MinorVersion = 1;
localparam int MaxContenders = 64;
localparam int MaxSlots = 1024;
localparam int MaxClaims = 4096;
localparam int Rings = 8;
localparam int ShortestRing = 15;
localparam int FastestStagePs = 70;
localparam int MinRings = 4;
localparam int WindowCycles = 33554432;
localparam int SampleCycles = 524288;
localparam int BatchSamples = 1024;
localparam int KeptSamples = 256;
localparam int RepetitionCutoff = 161;
localparam int ProportionCutoff = 938;
localparam int LockMargin = 2;
localparam logic [1:0] SourceFabric = 2'd1;
localparam logic [1:0] SourceRtl = 2'd2;
localparam logic [1:0] SourceModel = 2'd3;
localparam logic [1:0] OutcomeOrdered = 2'd0;
localparam logic [1:0] OutcomeTooFewRings = 2'd1;
localparam logic [1:0] OutcomeBadRequest = 2'd2;
localparam logic [1:0] ResultGranted = 2'd0;
localparam logic [1:0] ResultLostToHold = 2'd1;
localparam logic [1:0] ResultLostToRival = 2'd2;
localparam logic [1:0] CauseNoRegister = 2'd1;
localparam logic [1:0] CausePartial = 2'd2;
localparam logic [1:0] CauseBusy = 2'd3;

localparam logic [13:0] RegId = 14'h0000;

localparam logic [13:0] RegVersion = 14'h0004;
localparam int VersionMinorLsb = 0;
localparam int VersionMinorBits = 16;
localparam int VersionMajorLsb = 16;
localparam int VersionMajorBits = 16;

localparam logic [13:0] RegSource = 14'h0008;

localparam logic [13:0] RegBuild = 14'h000c;

localparam logic [13:0] RegWindowCycles = 14'h0010;

localparam logic [13:0] RegScratch = 14'h0014;

localparam logic [13:0] RegFault = 14'h0018;
localparam int FaultAddressLsb = 0;
localparam int FaultAddressBits = 14;
localparam int FaultCauseLsb = 14;
localparam int FaultCauseBits = 2;
localparam int FaultCountLsb = 16;
localparam int FaultCountBits = 16;

localparam logic [13:0] RegSampleCycles = 14'h001c;

localparam logic [13:0] RegRequest = 14'h0020;
localparam int RequestClaimsLsb = 0;
localparam int RequestClaimsBits = 13;
localparam int RequestHeldLsb = 13;
localparam int RequestHeldBits = 11;
localparam int RequestContendersLsb = 24;
localparam int RequestContendersBits = 7;

localparam logic [13:0] RegDoorbell = 14'h0024;
localparam int DoorbellSequenceLsb = 0;
localparam int DoorbellSequenceBits = 8;

localparam logic [13:0] RegReply = 14'h0028;
localparam int ReplySequenceLsb = 0;
localparam int ReplySequenceBits = 8;
localparam int ReplyOutcomeLsb = 8;
localparam int ReplyOutcomeBits = 2;
localparam int ReplyCyclesLsb = 10;
localparam int ReplyCyclesBits = 22;

localparam logic [13:0] RegHealth = 14'h0030;
localparam int HealthPassingLsb = 0;
localparam int HealthPassingBits = 8;
localparam int HealthWindowsLsb = 8;
localparam int HealthWindowsBits = 24;

localparam logic [13:0] RegAlarms = 14'h0034;
localparam int AlarmsFrequencyLsb = 0;
localparam int AlarmsFrequencyBits = 8;
localparam int AlarmsRepetitionLsb = 8;
localparam int AlarmsRepetitionBits = 8;
localparam int AlarmsProportionLsb = 16;
localparam int AlarmsProportionBits = 8;
localparam int AlarmsLockedLsb = 24;
localparam int AlarmsLockedBits = 8;

localparam logic [13:0] RegSampled = 14'h0038;

localparam logic [13:0] RegCount = 14'h0100;
localparam int CountWords = 8;

localparam logic [13:0] RegLowLimit = 14'h0120;
localparam int LowLimitWords = 8;

localparam logic [13:0] RegHighLimit = 14'h0140;
localparam int HighLimitWords = 8;

localparam logic [13:0] RegList = 14'h0400;
localparam int ListWords = 64;
localparam int ListFirstLsb = 0;
localparam int ListFirstBits = 13;
localparam int ListEndLsb = 16;
localparam int ListEndBits = 13;

localparam logic [13:0] RegTurn = 14'h0800;
localparam int TurnWords = 64;
localparam int TurnContenderLsb = 0;
localparam int TurnContenderBits = 6;
localparam int TurnRivalLsb = 8;
localparam int TurnRivalBits = 6;
localparam int TurnResultLsb = 16;
localparam int TurnResultBits = 2;

localparam logic [13:0] RegSample = 14'h0c00;
localparam int SampleWords = 256;
localparam int SampleRingsLsb = 0;
localparam int SampleRingsBits = 8;

localparam logic [13:0] RegClaim = 14'h2000;
localparam int ClaimWords = 2048;
localparam int ClaimEvenLsb = 0;
localparam int ClaimEvenBits = 11;
localparam int ClaimOddLsb = 16;
localparam int ClaimOddBits = 11;
// verilator lint_on UNUSEDPARAM
