apiVersion: v2
name: berth
description: In-place pod updates and image pre-pulling, with OpenKruise's API
version: 0.1.0
kubeVersion: ">=1.30.0-0"
appVersion: dev
