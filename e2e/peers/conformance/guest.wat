;; A guest with no SDK, written from docs/abi.md, for the conformance table, which explains the steps.
(module
  (import "waypost" "tick" (func))
  (import "waypost" "read" (func $read (param i32)))
  (import "waypost" "set_header" (func $set_header (param i32 i32)))
  (import "waypost" "set_body" (func $set_body (param i32 i32)))
  (import "waypost" "set_detail" (func $set_detail (param i32 i32)))
  (import "waypost" "send" (func $send (param i32 i32 i32 i32 i32 i32)))
  (import "waypost" "property" (func $property (param i32 i32 i32 i32) (result i32)))
  (import "waypost" "set_property" (func $set_property (param i32 i32 i32 i32)))
  (import "waypost" "call" (func $call (param i32 i32) (result i32)))
  (import "waypost" "answer" (func $answer (param i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))

  ;; Constants; the input at 1 MiB; the new header at 2; the new body at 3; a request or answer at 4.
  (memory (export "memory") 80)
  (data (i32.const 0) "Extra: yes\r\n")
  (data (i32.const 16) "Bus-Forward-Path")
  (data (i32.const 32) "real|;")
  (global $input i32 (i32.const 0x100000))
  (global $header i32 (i32.const 0x200000))
  (global $body i32 (i32.const 0x300000))
  (global $fields i32 (i32.const 0x400000))
  (global $header_len (mut i32) (i32.const 0))
  (global $body_len (mut i32) (i32.const 0))

  ;; Where a byte first is, or else $end.
  (func $find (param $byte i32) (param $at i32) (param $end i32) (result i32)
    (loop $next
      (if (i32.ge_u (local.get $at) (local.get $end)) (then (return (local.get $end))))
      (if (i32.ne (i32.load8_u (local.get $at)) (local.get $byte))
        (then (local.set $at (i32.add (local.get $at) (i32.const 1))) (br $next))))
    (local.get $at))

  (func $say (param $at i32) (param $len i32)
    (memory.copy (i32.add (global.get $body) (global.get $body_len)) (local.get $at) (local.get $len))
    (global.set $body_len (i32.add (global.get $body_len) (local.get $len)))
    (call $set_body (global.get $body) (global.get $body_len)))

  (func $to_header (param $at i32) (param $len i32)
    (memory.copy (i32.add (global.get $header) (global.get $header_len)) (local.get $at) (local.get $len))
    (global.set $header_len (i32.add (global.get $header_len) (local.get $len))))

  (func $add_header (param $name i32) (param $name_len i32) (param $value i32) (param $value_len i32)
    (call $to_header (local.get $name) (local.get $name_len))
    (call $to_header (i32.const 5) (i32.const 2))
    (call $to_header (local.get $value) (local.get $value_len))
    (call $to_header (i32.const 10) (i32.const 2))
    (call $set_header (global.get $header) (global.get $header_len)))

  ;; Makes a request of the texts between "|", and returns the end of the answer.
  (func $ask (param $at i32) (param $end i32) (result i32) (local $to i32) (local $len i32)
    (local.set $to (global.get $fields))
    (loop $next
      (local.set $len (i32.sub (call $find (i32.const 124) (local.get $at) (local.get $end)) (local.get $at)))
      (i32.store (local.get $to) (local.get $len))
      (memory.copy (i32.add (local.get $to) (i32.const 4)) (local.get $at) (local.get $len))
      (local.set $to (i32.add (local.get $to) (i32.add (local.get $len) (i32.const 4))))
      (local.set $at (i32.add (local.get $at) (i32.add (local.get $len) (i32.const 1))))
      (br_if $next (i32.le_u (local.get $at) (local.get $end))))
    (call $exchange (global.get $fields) (i32.sub (local.get $to) (global.get $fields))))

  (func $exchange (param $at i32) (param $len i32) (result i32)
    (i32.add (global.get $fields) (call $call (local.get $at) (local.get $len)))
    (call $answer (global.get $fields)))

  (func $show (param $end i32) (local $at i32)
    (local.set $at (global.get $fields))
    (loop $next
      (call $say (i32.add (local.get $at) (i32.const 4)) (i32.load (local.get $at)))
      (local.set $at (i32.add (local.get $at) (i32.add (i32.load (local.get $at)) (i32.const 4))))
      (if (i32.lt_u (local.get $at) (local.get $end)) (then (call $say (i32.const 36) (i32.const 1)) (br $next))))
    (call $say (i32.const 37) (i32.const 1)))

  ;; The outcome for an answer. "retry" and "error" both have five letters, and then a detail.
  (func $outcome (result i32)
    (if (i32.ne (i32.load (global.get $fields)) (i32.const 5)) (then (return (i32.const 0))))
    (call $set_detail (i32.add (global.get $fields) (i32.const 13)) (i32.load offset=9 (global.get $fields)))
    (select (i32.const 3) (i32.const 4) (i32.eq (i32.load8_u offset=4 (global.get $fields)) (i32.const 114))))

  ;; Does one step, whose text runs from $at to $end, and returns its outcome.
  (func $step (param $do i32) (param $at i32) (param $end i32) (result i32)
    (local $len i32) (local $first_len i32) (local $second i32) (local $second_len i32)
    (local.set $len (i32.sub (local.get $end) (local.get $at)))
    (local.set $first_len (i32.sub (call $find (i32.const 124) (local.get $at) (local.get $end)) (local.get $at)))
    (local.set $second (i32.add (local.get $at) (i32.add (local.get $first_len) (i32.const 1))))
    (local.set $second_len (i32.sub (local.get $end) (local.get $second)))
    (if (i32.le_u (i32.sub (local.get $do) (i32.const 49)) (i32.const 8)) ;; 1 to 9
      (then (call $set_detail (local.get $at) (local.get $len)) (return (i32.sub (local.get $do) (i32.const 48)))))
    (if (i32.eq (local.get $do) (i32.const 98)) ;; b
      (then (call $say (local.get $at) (local.get $len))))
    (if (i32.eq (local.get $do) (i32.const 101)) ;; e
      (then (call $say (global.get $header) (global.get $header_len))))
    (if (i32.eq (local.get $do) (i32.const 104)) ;; h
      (then (call $add_header (local.get $at) (local.get $first_len) (local.get $second) (local.get $second_len))))
    (if (i32.eq (local.get $do) (i32.const 122)) ;; z
      (then (global.set $header_len (i32.const 0)) (call $set_header (i32.const 0) (i32.const 0))))
    (if (i32.eq (local.get $do) (i32.const 102)) ;; f
      (then (call $add_header (i32.const 16) (i32.const 16) (local.get $at) (local.get $len))))
    (if (i32.eq (local.get $do) (i32.const 114)) ;; r
      (then (call $say (global.get $fields) (call $property (local.get $at) (local.get $len) (global.get $fields) (i32.const 0x100000)))))
    (if (i32.eq (local.get $do) (i32.const 119)) ;; w
      (then (call $set_property (local.get $at) (local.get $first_len) (local.get $second) (local.get $second_len))))
    (if (i32.eq (local.get $do) (i32.const 115)) ;; s
      (then (call $send (local.get $at) (local.get $first_len) (i32.const 0) (i32.const 12) (local.get $second) (local.get $second_len))))
    (if (i32.eq (local.get $do) (i32.const 99)) ;; c
      (then (call $show (call $ask (local.get $at) (local.get $end)))))
    (if (i32.eq (local.get $do) (i32.const 67)) ;; C
      (then (drop (call $ask (local.get $at) (local.get $end))) (return (call $outcome))))
    (if (i32.eq (local.get $do) (i32.const 110)) ;; n
      (then
        (drop (call $clock (i32.const 0) (i64.const 1) (i32.const 48)))
        (drop (call $random (i32.const 56) (i32.const 8)))
        (if (i32.and (i64.gt_u (i64.load (i32.const 48)) (i64.const 1_600_000_000_000_000_000)) (i64.ne (i64.load (i32.const 56)) (i64.const 0)))
          (then (call $say (i32.const 32) (i32.const 4))))))
    (if (i32.eq (local.get $do) (i32.const 116)) ;; t
      (then (call $set_detail (local.get $at) (local.get $len)) (unreachable)))
    (if (i32.eq (local.get $do) (i32.const 108)) ;; l
      (then (loop $ever (br $ever))))
    (if (i32.eq (local.get $do) (i32.const 109)) ;; m
      (then (loop $more (br_if $more (i32.ne (memory.grow (i32.const 16)) (i32.const -1)))) (unreachable)))
    (if (i32.eq (local.get $do) (i32.const 82)) ;; R
      (then (call $show (call $exchange (local.get $at) (local.get $len)))))
    (if (i32.eq (local.get $do) (i32.const 79)) ;; O
      (then (call $set_body (i32.const -1) (i32.const 2))))
    (i32.const 0))

  (func (export "waypost_handle_v1") (param $header_len i32) (param $body_len i32) (result i32)
    (local $at i32) (local $end i32) (local $stop i32) (local $outcome i32)
    (call $read (global.get $input))
    (global.set $header_len (i32.const 0))
    (global.set $body_len (i32.const 0))
    (call $to_header (global.get $input) (local.get $header_len))
    (local.set $at (i32.add (global.get $input) (local.get $header_len)))
    (local.set $end (i32.add (local.get $at) (local.get $body_len)))
    (loop $next
      (local.set $stop (call $find (i32.const 59) (local.get $at) (local.get $end)))
      (if (i32.lt_u (local.get $at) (local.get $stop))
        (then (local.set $outcome (call $step (i32.load8_u (local.get $at)) (i32.add (local.get $at) (i32.const 1)) (local.get $stop)))))
      (local.set $at (i32.add (local.get $stop) (i32.const 1)))
      (br_if $next (i32.and (i32.eqz (local.get $outcome)) (i32.lt_u (local.get $at) (local.get $end)))))
    (local.get $outcome)))
