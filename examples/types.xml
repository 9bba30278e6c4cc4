<routes>
    <vType id="car" vClass="passenger" width="1.8" mass="1400"/>
    <vType id="van" vClass="delivery" width="2.1" mass="2600"/>
    <vType id="bus" vClass="bus" width="2.5" mass="12000"/>
</routes>
