asyncapi: 3.0.0
info: {title: crackwatch, version: '1', description: The topics of a crackwatch agent.}
defaultContentType: application/json
channels:
  status:
    address: crackwatch/{device}/status
    summary: What the agent is doing. Also its will.
    parameters:
      device: {description: The agent's device setting}
    messages:
      status:
        payload: {$ref: '#/components/schemas/Status'}
  summary:
    address: crackwatch/{device}/summary
    summary: The counts so far.
    parameters:
      device: {description: The agent's device setting}
    messages:
      summary:
        payload: {$ref: '#/components/schemas/Summary'}
  cracks:
    address: crackwatch/{device}/cracks
    summary: Each change to the list of cracks. Durable.
    parameters:
      device: {description: The agent's device setting}
    messages:
      cracks:
        payload: {$ref: '#/components/schemas/CrackEvent'}
  defects:
    address: crackwatch/{device}/defects
    summary: Each change to the list of area defects. Durable.
    parameters:
      device: {description: The agent's device setting}
    messages:
      defects:
        payload: {$ref: '#/components/schemas/DefectEvent'}
  alerts:
    address: crackwatch/{device}/alerts
    summary: What a pilot must hear. Durable.
    parameters:
      device: {description: The agent's device setting}
    messages:
      alerts:
        payload: {$ref: '#/components/schemas/AlertEvent'}
  health:
    address: crackwatch/{device}/health
    summary: Sent each second.
    parameters:
      device: {description: The agent's device setting}
    messages:
      health:
        payload: {$ref: '#/components/schemas/Health'}
  thumbnails:
    address: crackwatch/{device}/thumbnails
    summary: A small picture of a finding.
    parameters:
      device: {description: The agent's device setting}
    messages:
      thumbnails:
        payload: {$ref: '#/components/schemas/Thumbnail'}
  previews:
    address: crackwatch/{device}/previews
    summary: A small copy of a keyframe. Placed by `map`, these make the live mosaic.
    parameters:
      device: {description: The agent's device setting}
    messages:
      previews:
        payload: {$ref: '#/components/schemas/Preview'}
  map:
    address: crackwatch/{device}/map
    summary: Where keyframes lie on the surface.
    parameters:
      device: {description: The agent's device setting}
    messages:
      map:
        payload: {$ref: '#/components/schemas/MapUpdate'}
  commands:
    address: crackwatch/{device}/commands
    summary: Pause, resume or next element, where link.commands is on.
    parameters:
      device: {description: The agent's device setting}
    messages:
      commands:
        payload: {$ref: '#/components/schemas/Command'}
  replay:
    address: crackwatch/{device}/replay
    summary: Asks for events or pictures again.
    parameters:
      device: {description: The agent's device setting}
    messages:
      replay:
        payload: {$ref: '#/components/schemas/ReplayRequest'}
operations:
  status:
    action: send
    channel: {$ref: '#/channels/status'}
    bindings:
      mqtt: {qos: 1, retain: true}
  summary:
    action: send
    channel: {$ref: '#/channels/summary'}
    bindings:
      mqtt: {qos: 1, retain: true}
  cracks:
    action: send
    channel: {$ref: '#/channels/cracks'}
    bindings:
      mqtt: {qos: 1, retain: false}
  defects:
    action: send
    channel: {$ref: '#/channels/defects'}
    bindings:
      mqtt: {qos: 1, retain: false}
  alerts:
    action: send
    channel: {$ref: '#/channels/alerts'}
    bindings:
      mqtt: {qos: 1, retain: false}
  health:
    action: send
    channel: {$ref: '#/channels/health'}
    bindings:
      mqtt: {qos: 0, retain: false}
  thumbnails:
    action: send
    channel: {$ref: '#/channels/thumbnails'}
    bindings:
      mqtt: {qos: 1, retain: false}
  previews:
    action: send
    channel: {$ref: '#/channels/previews'}
    bindings:
      mqtt: {qos: 1, retain: false}
  map:
    action: send
    channel: {$ref: '#/channels/map'}
    bindings:
      mqtt: {qos: 1, retain: false}
  commands:
    action: receive
    channel: {$ref: '#/channels/commands'}
    bindings:
      mqtt: {qos: 1, retain: false}
  replay:
    action: receive
    channel: {$ref: '#/channels/replay'}
    bindings:
      mqtt: {qos: 1, retain: false}
components:
  schemas:
    AlertEvent:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        seq: {description: '1, 2, 3, ... for each topic of a survey, with no gaps', exclusiveMaximum: 2147483648, minimum: 1,
          title: Seq, type: integer}
        bridge:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Bridge
        element:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Element
        face:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Face
        kind: {title: Kind, type: string}
        text: {title: Text, type: string}
        crack_id:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
          title: Crack Id
        defect_id:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
          title: Defect Id
        rule:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Rule
        segment:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
          title: Segment
        box:
          anyOf:
          - maxItems: 4
            minItems: 4
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          - {type: 'null'}
          default: null
          title: Box
        position_s:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Position S
        cause:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          description: Why a place is `not_inspected`
          title: Cause
      required: [format, time, survey, seq, bridge, element, face, kind, text, crack_id, defect_id, rule, segment, box, position_s,
        cause]
      title: AlertEvent
      type: object
    Command:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'Now, by the device''s clock, which `health` shows', format: date-time, title: Time, type: string}
        command:
          enum: [pause, resume, next_element]
          title: Command
          type: string
        element:
          anyOf:
          - {maxLength: 200, type: string}
          - {type: 'null'}
          default: null
          description: The next element's name; by default the number goes up
          title: Element
        face:
          anyOf:
          - {maxLength: 200, type: string}
          - {type: 'null'}
          default: null
          description: By default it stays; empty text clears it
          title: Face
        id:
          anyOf:
          - {maxLength: 200, type: string}
          - {type: 'null'}
          default: null
          description: Under which `health` answers it
          title: Id
        valid_s: {default: 10, description: How late it may still be obeyed, exclusiveMinimum: 0, maximum: 10, title: Valid
            S, type: number}
      required: [time, command]
      title: Command
      type: object
    Crack:
      description: docs/survey.md describes each field.
      properties:
        id: {title: Id, type: integer}
        segment: {title: Segment, type: integer}
        paths:
          items:
            items:
              items: {type: number}
              type: array
            type: array
          title: Paths
          type: array
        orientation:
          enum: [horizontal, diagonal, vertical]
          title: Orientation
          type: string
        angle_deg: {title: Angle Deg, type: number}
        slope:
          enum: [rising, falling]
          title: Slope
          type: string
        confidence: {title: Confidence, type: number}
        length_px: {title: Length Px, type: number}
        length_by_orientation_px:
          additionalProperties: {type: number}
          propertyNames:
            enum: [horizontal, diagonal, vertical]
          title: Length By Orientation Px
          type: object
        width_px: {title: Width Px, type: number}
        max_width_px: {title: Max Width Px, type: number}
        width_uncertainty_px: {title: Width Uncertainty Px, type: number}
        width_is_upper_bound: {title: Width Is Upper Bound, type: boolean}
        keyframe: {title: Keyframe, type: integer}
        length_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Length Mm
        length_by_orientation_mm:
          anyOf:
          - additionalProperties: {type: number}
            propertyNames:
              enum: [horizontal, diagonal, vertical]
            type: object
          - {type: 'null'}
          default: null
          title: Length By Orientation Mm
        width_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Width Mm
        max_width_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Max Width Mm
        width_uncertainty_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Width Uncertainty Mm
        spacing_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Spacing Mm
        condition_state:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
          title: Condition State
        seen_at:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Seen At
        position:
          anyOf:
          - {$ref: '#/components/schemas/Position'}
          - {type: 'null'}
          default: null
        parts:
          items: {$ref: '#/components/schemas/Part'}
          title: Parts
          type: array
        graded_width_px:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Graded Width Px
        graded_width_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Graded Width Mm
        graded_width_is_upper_bound: {default: false, title: Graded Width Is Upper Bound, type: boolean}
        length_by_state_mm:
          anyOf:
          - additionalProperties: {type: number}
            type: object
          - {type: 'null'}
          default: null
          title: Length By State Mm
        state_reason:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: State Reason
        runs_off: {default: false, title: Runs Off, type: boolean}
      required: [id, segment, paths, orientation, angle_deg, slope, confidence, length_px, length_by_orientation_px, width_px,
        max_width_px, width_uncertainty_px, width_is_upper_bound, keyframe, length_mm, length_by_orientation_mm, width_mm,
        max_width_mm, width_uncertainty_mm, spacing_mm, condition_state, seen_at, position, parts, graded_width_px, graded_width_mm,
        graded_width_is_upper_bound, length_by_state_mm, state_reason, runs_off]
      title: Crack
      type: object
    CrackEvent:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        seq: {description: '1, 2, 3, ... for each topic of a survey, with no gaps', exclusiveMaximum: 2147483648, minimum: 1,
          title: Seq, type: integer}
        bridge:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Bridge
        element:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Element
        face:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Face
        event:
          enum: [new, updated, merged, retracted]
          title: Event
          type: string
        reduced: {default: false, description: Its lines were too many to send; the survey has them all, title: Reduced, type: boolean}
        merged_ids:
          description: The ids that end with this event
          items: {type: integer}
          title: Merged Ids
          type: array
        surface_from_keyframe:
          anyOf:
          - maxItems: 3
            minItems: 3
            prefixItems:
            - maxItems: 3
              minItems: 3
              prefixItems:
              - {type: number}
              - {type: number}
              - {type: number}
              type: array
            - maxItems: 3
              minItems: 3
              prefixItems:
              - {type: number}
              - {type: number}
              - {type: number}
              type: array
            - maxItems: 3
              minItems: 3
              prefixItems:
              - {type: number}
              - {type: number}
              - {type: number}
              type: array
            type: array
          - {type: 'null'}
          default: null
          description: The pose of the finding's keyframe when its place was worked out
          title: Surface From Keyframe
        crack: {$ref: '#/components/schemas/Crack'}
      required: [format, time, survey, seq, bridge, element, face, event, reduced, merged_ids, surface_from_keyframe, crack]
      title: CrackEvent
      type: object
    Defect:
      description: A finding that is an area. docs/survey.md describes each field.
      properties:
        id: {title: Id, type: integer}
        segment: {title: Segment, type: integer}
        kind: {title: Kind, type: string}
        confidence: {title: Confidence, type: number}
        box:
          maxItems: 4
          minItems: 4
          prefixItems:
          - {type: number}
          - {type: number}
          - {type: number}
          - {type: number}
          title: Box
          type: array
        keyframe: {title: Keyframe, type: integer}
        outline:
          items:
            items: {type: number}
            type: array
          title: Outline
          type: array
        area_px:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Area Px
        area_m2:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Area M2
        across_mm:
          anyOf:
          - {type: number}
          - {type: 'null'}
          default: null
          title: Across Mm
        condition_state:
          anyOf:
          - {type: integer}
          - {type: 'null'}
          default: null
          title: Condition State
        state_reason:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: State Reason
        seen_at:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Seen At
        position:
          anyOf:
          - {$ref: '#/components/schemas/Position'}
          - {type: 'null'}
          default: null
      required: [id, segment, kind, confidence, box, keyframe, outline, area_px, area_m2, across_mm, condition_state, state_reason,
        seen_at, position]
      title: Defect
      type: object
    DefectEvent:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        seq: {description: '1, 2, 3, ... for each topic of a survey, with no gaps', exclusiveMaximum: 2147483648, minimum: 1,
          title: Seq, type: integer}
        bridge:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Bridge
        element:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Element
        face:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Face
        event:
          enum: [new, updated, merged, retracted]
          title: Event
          type: string
        reduced: {default: false, description: Its lines were too many to send; the survey has them all, title: Reduced, type: boolean}
        merged_ids:
          description: The ids that end with this event
          items: {type: integer}
          title: Merged Ids
          type: array
        surface_from_keyframe:
          anyOf:
          - maxItems: 3
            minItems: 3
            prefixItems:
            - maxItems: 3
              minItems: 3
              prefixItems:
              - {type: number}
              - {type: number}
              - {type: number}
              type: array
            - maxItems: 3
              minItems: 3
              prefixItems:
              - {type: number}
              - {type: number}
              - {type: number}
              type: array
            - maxItems: 3
              minItems: 3
              prefixItems:
              - {type: number}
              - {type: number}
              - {type: number}
              type: array
            type: array
          - {type: 'null'}
          default: null
          description: The pose of the finding's keyframe when its place was worked out
          title: Surface From Keyframe
        defect: {$ref: '#/components/schemas/Defect'}
      required: [format, time, survey, seq, bridge, element, face, event, reduced, merged_ids, surface_from_keyframe, defect]
      title: DefectEvent
      type: object
    Health:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        fps: {title: Fps, type: number}
        frames: {exclusiveMaximum: 2147483648, minimum: 0, title: Frames, type: integer}
        dropped_frames: {exclusiveMaximum: 2147483648, minimum: 0, title: Dropped Frames, type: integer}
        latency_s:
          anyOf:
          - {type: number}
          - {type: 'null'}
          description: From reading the last keyframe to storing its cracks
          title: Latency S
        backend: {title: Backend, type: string}
        disk_free_mb: {exclusiveMaximum: 2147483648, minimum: 0, title: Disk Free Mb, type: integer}
        temperature_c:
          anyOf:
          - {type: number}
          - {type: 'null'}
          title: Temperature C
        outbox: {description: Events that the broker has not acknowledged, exclusiveMaximum: 2147483648, minimum: 0, title: Outbox,
          type: integer}
        commands: {description: Whether the device accepts commands, title: Commands, type: boolean}
        answers:
          anyOf:
          - additionalProperties: {type: string}
            type: object
          - {type: 'null'}
          default: null
          description: 'For the id of each recent command: `obeyed`, or why it was not'
          title: Answers
        instance:
          anyOf:
          - {maxLength: 200, type: string}
          - {type: 'null'}
          default: null
          description: Differs between two agents that share a device name
          title: Instance
      required: [format, time, fps, frames, dropped_frames, latency_s, backend, disk_free_mb, temperature_c, outbox, commands,
        answers, instance]
      title: Health
      type: object
    MapUpdate:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        keyframes:
          description: Added or moved
          items: {$ref: '#/components/schemas/Placement'}
          title: Keyframes
          type: array
        removed:
          items: {type: integer}
          title: Removed
          type: array
      required: [format, time, survey, keyframes, removed]
      title: MapUpdate
      type: object
    Part:
      description: What lies on one face of a crack that runs round an edge, in that segment's own units.
      properties:
        segment: {title: Segment, type: integer}
        paths:
          items:
            items:
              items: {type: number}
              type: array
            type: array
          title: Paths
          type: array
      required: [segment, paths]
      title: Part
      type: object
    PatchPlacement:
      properties:
        segment: {exclusiveMaximum: 2147483648, minimum: 0, title: Segment, type: integer}
        surface_from_frame:
          maxItems: 3
          minItems: 3
          prefixItems:
          - maxItems: 3
            minItems: 3
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          - maxItems: 3
            minItems: 3
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          - maxItems: 3
            minItems: 3
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          title: Surface From Frame
          type: array
        outlines:
          description: Of what the frame shows of that segment, and of the holes in it
          items:
            items:
              maxItems: 2
              minItems: 2
              prefixItems:
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              type: array
            minItems: 1
            type: array
          title: Outlines
          type: array
        unreadable:
          description: Likewise of its concrete that is illegible
          items:
            items:
              maxItems: 2
              minItems: 2
              prefixItems:
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              type: array
            minItems: 1
            type: array
          title: Unreadable
          type: array
        burnt_out:
          description: Of glare, which may be concrete or sky
          items:
            items:
              maxItems: 2
              minItems: 2
              prefixItems:
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              type: array
            minItems: 1
            type: array
          title: Burnt Out
          type: array
        foreign:
          description: Of steel and surroundings, which are no gap
          items:
            items:
              maxItems: 2
              minItems: 2
              prefixItems:
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              - {maximum: 100000000.0, minimum: -100000000.0, type: number}
              type: array
            minItems: 1
            type: array
          title: Foreign
          type: array
      required: [segment, surface_from_frame, outlines, unreadable, burnt_out, foreign]
      title: PatchPlacement
      type: object
    Placement:
      properties:
        id: {exclusiveMaximum: 2147483648, minimum: 0, title: Id, type: integer}
        segment: {exclusiveMaximum: 2147483648, minimum: 0, title: Segment, type: integer}
        element:
          anyOf:
          - {type: string}
          - {type: 'null'}
          title: Element
        face:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Face
        size:
          maxItems: 2
          minItems: 2
          prefixItems:
          - {maximum: 100000, minimum: 1, type: integer}
          - {maximum: 100000, minimum: 1, type: integer}
          title: Size
          type: array
        surface_from_frame:
          maxItems: 3
          minItems: 3
          prefixItems:
          - maxItems: 3
            minItems: 3
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          - maxItems: 3
            minItems: 3
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          - maxItems: 3
            minItems: 3
            prefixItems:
            - {type: number}
            - {type: number}
            - {type: number}
            type: array
          title: Surface From Frame
          type: array
        patches:
          anyOf:
          - items: {$ref: '#/components/schemas/PatchPlacement'}
            type: array
          - {type: 'null'}
          default: null
          description: The parts of the frame to draw; null if that is all of it, on `segment`
          title: Patches
      required: [id, segment, element, face, size, surface_from_frame, patches]
      title: Placement
      type: object
    Position:
      description: Of the camera when it saw the finding.
      properties:
        latitude: {title: Latitude, type: number}
        longitude: {title: Longitude, type: number}
        altitude_m:
          anyOf:
          - {type: number}
          - {type: 'null'}
          title: Altitude M
      required: [latitude, longitude, altitude_m]
      title: Position
      type: object
    Preview:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        keyframe: {exclusiveMaximum: 2147483648, minimum: 0, title: Keyframe, type: integer}
        coarse: {default: false, description: 'On a slow link, a tiny one comes first', title: Coarse, type: boolean}
        jpeg: {description: A JPEG file in base64, title: Jpeg, type: string}
      required: [format, time, survey, keyframe, coarse, jpeg]
      title: Preview
      type: object
    ReplayRequest:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        topic:
          default: cracks
          enum: [cracks, defects, alerts, pictures, close_up]
          title: Topic
          type: string
        from_seq: {default: 1, exclusiveMaximum: 2147483648, minimum: 1, title: From Seq, type: integer}
        to_seq: {default: 2147483647, exclusiveMaximum: 2147483648, minimum: 1, title: To Seq, type: integer}
        crack_id:
          anyOf:
          - {exclusiveMaximum: 2147483648, minimum: 0, type: integer}
          - {type: 'null'}
          default: null
          description: For a close-up
          title: Crack Id
        defect_id:
          anyOf:
          - {exclusiveMaximum: 2147483648, minimum: 0, type: integer}
          - {type: 'null'}
          default: null
          title: Defect Id
      required: [survey]
      title: ReplayRequest
      type: object
    Status:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        state:
          enum: [starting, running, paused, blind, stopped, lost]
          title: State
          type: string
        survey:
          anyOf:
          - {maxLength: 200, type: string}
          - {type: 'null'}
          default: null
          title: Survey
        element:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Element
        face:
          anyOf:
          - {type: string}
          - {type: 'null'}
          default: null
          title: Face
      required: [format, time, state, survey, element, face]
      title: Status
      type: object
    Summary:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        seq: {description: Of the last `cracks` event that it includes, exclusiveMaximum: 2147483648, minimum: 0, title: Seq,
          type: integer}
        total: {exclusiveMaximum: 2147483648, minimum: 0, title: Total, type: integer}
        by_orientation:
          additionalProperties: {exclusiveMaximum: 2147483648, minimum: 0, type: integer}
          propertyNames:
            enum: [horizontal, diagonal, vertical]
          title: By Orientation
          type: object
        defects_seq: {default: 0, exclusiveMaximum: 2147483648, minimum: 0, title: Defects Seq, type: integer}
        alerts_seq: {default: 0, exclusiveMaximum: 2147483648, minimum: 0, title: Alerts Seq, type: integer}
        segments: {default: 0, exclusiveMaximum: 2147483648, minimum: 0, title: Segments, type: integer}
        may_count_twice: {default: false, description: Unjoined segments of one element both hold cracks, title: May Count
            Twice, type: boolean}
        inspected_mpx: {default: 0, title: Inspected Mpx, type: number}
      required: [format, time, survey, seq, total, by_orientation, defects_seq, alerts_seq, segments, may_count_twice, inspected_mpx]
      title: Summary
      type: object
    Thumbnail:
      properties:
        format: {const: 1, default: 1, title: Format, type: integer}
        time: {description: 'When it happened, in UTC (ISO 8601)', title: Time, type: string}
        survey: {maxLength: 200, title: Survey, type: string}
        crack_id: {description: 0 for an area defect, exclusiveMaximum: 2147483648, minimum: 0, title: Crack Id, type: integer}
        defect_id:
          anyOf:
          - {exclusiveMaximum: 2147483648, minimum: 0, type: integer}
          - {type: 'null'}
          default: null
          title: Defect Id
        large: {default: false, description: 'Larger and outlined, as for an alert', title: Large, type: boolean}
        jpeg: {description: A JPEG file in base64, title: Jpeg, type: string}
      required: [format, time, survey, crack_id, defect_id, large, jpeg]
      title: Thumbnail
      type: object
