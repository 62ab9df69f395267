# A USB camera that sends Motion JPEG, decoded in hardware.
source: >-
  v4l2src device=/dev/video0 ! image/jpeg,width=1920,height=1080,framerate=30/1
  ! nvv4l2decoder mjpeg=1 ! nvvidconv ! video/x-raw,format=I420
out: /var/lib/crackwatch/surveys
separate_flights: true
backend: tensorrt
# mqtt: mqtt://GROUND:1883
# link: {username: DEVICE, password_file: mqtt-password, commands: true}
# mavlink: /dev/ttyTHS1,921600
# focal_35mm: 24
